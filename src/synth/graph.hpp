#pragma once

#include <string>
#include <vector>

#include "synth/operators.hpp"

namespace hawkeye::synth {

constexpr size_t kMostSteps = 5;

struct GraphStep {
  const Operator* op = nullptr;
  Options options;
  Sizes in, out;
};

/// A chain of operators whose sizes fit together. It holds only numbers and entries of the operator
/// table, so whoever composed it, none of their text reaches the Python that is written from it.
class Graph {
 public:
  /// These three throw bad_input, in words for the model that composed the graph.
  explicit Graph(Sizes input);
  static Graph from_json(const Json& json);
  void add(const Operator& op, Options options);

  const std::vector<GraphStep>& steps() const { return steps_; }
  const Sizes& output() const { return steps_.empty() ? input_ : steps_.back().out; }

  Json to_json() const;
  /// The operators' names: "linear_gelu_sum".
  std::string name() const;

  // Of one batch element.
  double flops() const;
  double elements_moved() const;  ///< By PyTorch, which stores every step's result.
  double largest_tensor() const;

  /// The text of its op file.
  std::string render(int64_t batch, const std::string& dtype) const;

 private:
  Sizes input_;
  std::vector<GraphStep> steps_;
};

/// What makes two ops the same task: their ATen operators, less those that only move data, and with
/// one name for every matrix product.
std::string graph_key(const std::vector<std::string>& aten_operators);

}  // namespace hawkeye::synth
