#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "generate/chip.hpp"
#include "generate/fusion.hpp"
#include "generate/index.hpp"
#include "generate/launch.hpp"

namespace hawkeye::generate {

/// Dense memory, by the name of its pointer.
struct Buffer {
  std::string name;
  const Element* element = nullptr;
  bool is_scratch = false;  ///< In the workspace, for a later launch.
  bool is_saved = false;    ///< For the backward pass.
};

/// A value, and where a launch is to put it.
struct Result {
  NodeId value;
  Buffer buffer;
  bool in_place = false;  ///< The buffer is an input.
  /// For a gradient that another tensor holds too: its input. It is stored only if it is wanted.
  std::optional<int> spare_of;
  /// The scatter whose source this value is, or is viewed as. The buffer is the scatter's target.
  std::optional<NodeId> scatter;
};

/// A value as a main loop reads it: part of a buffer, with a stride for each of a few variables.
struct Strided {
  Buffer buffer;
  Size offset;
  Sizes strides;

  std::string address() const;
};

/// A launch would read an input that is already overwritten.
struct Overwritten {};

enum class Updates {
  kInPlace,  ///< May throw Overwritten.
  kStaged,   ///< New contents wait in the workspace until every other launch has run.
};

/// Works back from the op's results. A value reaches memory only if a launch asks for it there.
class Cover {
 public:
  Cover(const Flow& flow, Names names, const Chip& chip);

  void cover_results(Updates updates);
  /// After that: a product of very few rows takes over the launch that only it reads.
  void absorb_prologues();

  const Flow& flow() const { return flow_; }
  Names& names() { return names_; }
  const Chip& chip() const { return chip_; }
  bool on_cpu() const { return chip_.is_cpu(); }
  const std::vector<Launch>& launches() const { return launches_; }
  /// The statements that name the pointers.
  const std::vector<std::string>& pointers() const { return pointers_; }

  /// In a backward pass: for each input's index, the buffer of its gradient.
  const std::map<int, std::string>& gradients() const { return gradients_; }

  /// Whether it is in memory, or will be put there by a product, attention, a scan, a scatter or a
  /// column sum.
  bool is_loaded(NodeId id) const;
  bool awaits_column_sum(NodeId id) const;
  /// Its place in memory, after adding the launches that put it there.
  Buffer need(NodeId id);
  /// The same, for an operand of a main loop. Its axes are cut into `groups` of these lengths, and
  /// each group gets one stride. A view that fails `suits` is copied, which makes it dense.
  Strided need_strided(NodeId id, const std::vector<int>& groups,
                       const std::function<bool(const Strided&)>& suits);

 private:
  Buffer argument(const Value& end, bool written);
  void plan_operands();
  Buffer scratch(NodeId id);
  bool awaits_fused(NodeId id) const;
  Result result_for(NodeId id);
  std::optional<Strided> view_of(NodeId id, const std::vector<int>& groups);
  void add_fused(const Fused& fused);
  // These three are in scatter.cpp.
  Result scattered(NodeId scatter, const Buffer& target) const;
  bool is_placed_by_product(const Result& result) const;
  void add_scatter(NodeId id);

  void add_rows(Result first);
  void add(Launch launch, const std::vector<Result>& results);
  NodeId before_reshapes(NodeId id) const;

  const Flow& flow_;
  Names names_;
  const Chip& chip_;
  std::vector<NodeId> stages_;
  std::map<NodeId, Fused> fused_;                  ///< By each result.
  std::map<NodeId, std::vector<Fused>> siblings_;  ///< By each one's first head.
  std::map<NodeId, Buffer> stored_;
  std::vector<Result> pending_;  ///< Results of the op that no launch has taken yet.
  std::map<int, std::string> gradients_;
  std::set<std::string> overwritten_;
  std::vector<std::string> pointers_;
  std::vector<Launch> launches_;
  int depth_ = 0;  ///< How many launches are being printed, each waiting for the next.
};

}  // namespace hawkeye::generate
