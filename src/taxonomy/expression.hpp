#pragma once

#include <functional>
#include <limits>
#include <map>
#include <string>
#include <string_view>

// The scorecard's rule language; docs/scorecard.md describes it.

namespace hawkeye {

/// What could not be measured. It spreads through arithmetic, and is neither true nor false.
constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

/// What rules may ask about one evaluation.
struct Observations {
  std::map<std::string, double> facts;
  /// Named lists: counters, longest (the longest launch's counters).
  std::map<std::string, std::map<std::string, double>> readings;
  /// Named multisets, which patterns search: code, operators, inputs, missing.
  std::map<std::string, std::map<std::string, int>> counts;
};

using Expression = std::function<double(const Observations&)>;

/// Gives the meaning of a bare name. Throws bad_input if it has none.
using NameResolver = std::function<Expression(const std::string& name)>;

/// Throws bad_input with the place of a mistake.
Expression parse_expression(std::string_view text, const NameResolver& resolve);

/// A text in which each {expression} is replaced by its value.
using Sentence = std::function<std::string(const Observations&)>;
Sentence parse_sentence(std::string_view text, const NameResolver& resolve);

bool is_true(double value);

/// Three significant digits: "0.52", "37", "1.05M", and "?" for kUnknown.
std::string format_reading(double value);

}  // namespace hawkeye
