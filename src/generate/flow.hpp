#pragma once

#include <deque>
#include <initializer_list>
#include <string>
#include <vector>

#include "generate/names.hpp"
#include "graph/graph.hpp"
#include "graph/size.hpp"

namespace hawkeye::generate {

/// Ends the match. generate_kernel turns it into Generated::obstacle.
struct Declined {
  NodeId traced;
  std::string reason;
};

/// How a dtype is spelt in a kernel.
struct Element {
  std::string_view dtype, type, tag;
  int bytes;
  bool is_float;
};

/// Where an `input` or `output` lies: in call->in, call->out, grad_out, grad_in or `saved`.
enum class Home { kIn, kOut, kUpstream, kGradient, kSaved };

/// A node with its sizes parsed. Besides the graph's ops there are `product`: a[..., M, K] times
/// w[..., N, K], which stands for `linear` and `matmul`; and `column_sum`, over the leading axes.
struct Value {
  std::string op, name, dtype;
  Sizes shape;
  std::vector<NodeId> inputs;
  Json attributes = Json::object();
  Size amount;        ///< A slice's start, or the value of a constant that is a size.
  NodeId traced = 0;  ///< The graph's node that it stands for.
  std::vector<NodeId> users;
  Home home = Home::kIn;

  bool is(std::initializer_list<std::string_view> ops) const;
  bool is_view() const { return is({"reshape", "expand", "permute", "slice"}); }
  /// A permute of the last two axes alone.
  bool is_transpose() const;
  bool is_elementwise() const;
  bool is_reduction() const { return is({"sum", "mean", "amax", "amin", "logsumexp"}); }
  /// A reduction, or an op that has one inside.
  bool reduces() const;
  /// The main loop of a family other than rows computes it.
  bool is_heavy() const { return is({"product", "attention", "attention_gradient", "scan"}); }
  /// Its first input, with some places written by indices.
  bool is_scatter() const { return is({"aten.index_copy", "aten.index_put"}); }
  /// The inputs that such a main loop multiplies; none for any other value.
  std::span<const NodeId> operands() const;

  int rank() const { return static_cast<int>(shape.size()); }
  int axis() const { return attributes.at("axis"); }
  Size elements() const { return product_of(shape); }
  /// The input that `roles` calls so, or -1.
  NodeId input_for(std::string_view role) const;
  /// Declines a dtype that hooks do not have.
  const Element& element() const;
  [[noreturn]] void decline(std::string reason) const { throw Declined{traced, std::move(reason)}; }
};

/// The values of an op, each after its inputs.
struct Flow {
  std::deque<Value> values;
  SizeRanges ranges;

  Flow() = default;
  /// The `name` of each `size` and `scalar` becomes an identifier.
  Flow(const Graph& graph, Names& names);

  const Value& operator[](NodeId id) const { return values.at(id); }
  /// Whether it is a backward pass.
  bool gives_gradients() const;
  int size() const { return static_cast<int>(values.size()); }
  NodeId add(Value value);
  /// Lists each value's users, leaving out those that no output or update needs.
  void link_users();

  NodeId before_reshapes(NodeId id) const;
  /// Whether it is a cast from a float to a wider one.
  bool widens(NodeId id) const;
  /// The first axis that a value which `reduces` runs over. Declines unless all after it follow.
  int first_reduced_axis(const Value& value) const;
  /// How many elements each of its reductions takes.
  Size reduced_width(const Value& value) const;
};

}  // namespace hawkeye::generate
