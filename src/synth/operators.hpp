#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "support/json.hpp"

namespace hawkeye::synth {

/// A tensor's sizes after its batch axis, which every operator keeps.
using Sizes = std::vector<int64_t>;
using Options = std::map<std::string, int64_t>;

/// An entry of operators.json. Its three pieces of Python have {placeholders}: its options, a
/// kernel's `padding`, the `first`, `last` and all `sizes` of x, and the names of its `self` member
/// and its `input`.
struct Operator {
  std::string name;
  std::string family;
  std::vector<int> ranks = {1, 2, 3, 4};  ///< With the batch axis.
  std::string shape;                      ///< The rule that gives its output's sizes.
  std::string work;                       ///< product or convolution, if arithmetic counts.
  std::map<std::string, std::vector<int64_t>> options;
  bool positive = false;         ///< Its output is seldom negative.
  bool keeps_sign = false;       ///< Its output is so if its input is.
  bool needs_negatives = false;  ///< It would do nothing to such an input.
  std::string member;
  std::string input;  ///< The sizes of a further argument of forward.
  std::string forward;

  /// Throws bad_input, in words for the model that chose them, if they do not fit together.
  Sizes output(const Sizes& in, const Options& chosen) const;

  /// Per batch element.
  double flops(const Sizes& in, const Sizes& out, const Options& chosen) const;
};
HAWKEYE_DECLARE_JSON(Operator);

constexpr int64_t kLargestSize = 8192;

const std::vector<Operator>& operators();

/// Throws bad_input for an unknown name.
const Operator& find_operator(const std::string& name);

double element_count(const Sizes& sizes);

}  // namespace hawkeye::synth
