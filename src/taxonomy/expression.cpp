#include "taxonomy/expression.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <vector>

#include "support/error.hpp"
#include "taxonomy/pattern.hpp"

namespace hawkeye {
namespace {

template <typename Compare>
double compared(double left, double right) {
  if (std::isnan(left) || std::isnan(right)) return kUnknown;
  return Compare{}(left, right) ? 1 : 0;
}

double either(double left, double right) {
  return is_true(left) || is_true(right) ? 1 : left + right;
}

double both(double left, double right) {
  return left == 0 || right == 0 ? 0 : compared<std::logical_and<>>(left, right);
}

struct BinaryOperator {
  std::string_view token;
  int precedence;
  double (*apply)(double, double);
};

constexpr int kComparisonPrecedence = 3;
constexpr std::array<BinaryOperator, 12> kBinaryOperators = {{
    {"or", 1, either},
    {"and", 2, both},
    {"<=", kComparisonPrecedence, compared<std::less_equal<>>},
    {">=", kComparisonPrecedence, compared<std::greater_equal<>>},
    {"==", kComparisonPrecedence, compared<std::equal_to<>>},
    {"<", kComparisonPrecedence, compared<std::less<>>},
    {">", kComparisonPrecedence, compared<std::greater<>>},
    {"+", 4, [](double left, double right) { return left + right; }},
    {"-", 4, [](double left, double right) { return left - right; }},
    {"*", 5, [](double left, double right) { return left * right; }},
    {"/", 5, [](double left, double right) { return right == 0 ? kUnknown : left / right; }},
    {"%", 5, [](double left, double right) { return std::fmod(left, right); }},
}};

bool is_name_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

// NOLINTBEGIN(misc-no-recursion): the grammar is recursive, and kDepthLimit bounds it.
class ExpressionParser {
 public:
  ExpressionParser(std::string_view text, const NameResolver& resolve)
      : rest_(text), resolve_(resolve) {}

  Expression whole() {
    Expression result = binary(1);
    if (!rest_.empty()) throw expected("an operator");
    return result;
  }

 private:
  static constexpr int kDepthLimit = 100;

  Error expected(std::string_view what) const {
    return bad_input("expected {} at '{}'", what, rest_.empty() ? "the end" : rest_.substr(0, 30));
  }

  bool take(std::string_view token) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with(token)) return false;
    const std::string_view after = rest_.substr(token.size());
    if (is_name_letter(token.back()) && !after.empty() && is_name_letter(after[0])) return false;
    rest_ = after;
    return true;
  }

  void require(std::string_view token) {
    if (!take(token)) throw expected(token);
  }

  Expression binary(int least_precedence) {
    if (++depth_ > kDepthLimit) throw expected("less nesting");
    Expression left = operand();
    for (;;) {
      const auto* found = std::ranges::find_if(kBinaryOperators, [&](const auto& candidate) {
        return candidate.precedence >= least_precedence && take(candidate.token);
      });
      if (found == kBinaryOperators.end()) break;
      left = [left, right = binary(found->precedence + 1), found](const Observations& seen) {
        return found->apply(left(seen), right(seen));
      };
    }
    --depth_;
    return left;
  }

  Expression closed() {
    Expression inner = binary(1);
    require(")");
    return inner;
  }

  Expression operand() {
    if (take("not")) {
      return [inner = binary(kComparisonPrecedence)](const Observations& seen) {
        return compared<std::equal_to<>>(inner(seen), 0);
      };
    }
    if (take("(")) return closed();
    if (!rest_.empty() && std::isdigit(static_cast<unsigned char>(rest_[0])) != 0) return number();
    const std::string name(rest_.begin(), std::ranges::find_if_not(rest_, is_name_letter));
    if (name.empty()) throw expected("a number or a name");
    rest_.remove_prefix(name.size());
    return take("(") ? call(name) : resolve_(name);
  }

  Expression number() {
    double value = 0;
    const char* end = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value).ptr;
    rest_.remove_prefix(end - rest_.data());
    return [value](const Observations&) { return value; };
  }

  std::string quoted_argument() {
    require("'");
    const size_t end = rest_.find('\'');
    if (end == std::string_view::npos) throw expected("a closing quote");
    std::string text(rest_.substr(0, end));
    rest_.remove_prefix(end + 1);
    require(")");
    return text;
  }

  Expression call(const std::string& function) {
    if (function == "known") {
      return
          [inner = closed()](const Observations& seen) { return std::isnan(inner(seen)) ? 0 : 1; };
    }
    if (function == "counter" || function == "longest") {
      return [function, name = quoted_argument()](const Observations& seen) {
        const auto list = seen.readings.find(function);
        return list != seen.readings.end() && list->second.contains(name) ? list->second.at(name)
                                                                          : kUnknown;
      };
    }
    if (function == "code" || function == "nodes" || function == "operators" ||
        function == "inputs" || function == "missing") {
      return [function, pattern = Pattern(quoted_argument())](const Observations& seen) {
        const auto list = seen.counts.find(function);
        return list == seen.counts.end() ? kUnknown : pattern.count_in(list->second);
      };
    }
    throw bad_input("there is no function {}", function);
  }

  std::string_view rest_;
  const NameResolver& resolve_;
  int depth_ = 0;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

Expression parse_expression(std::string_view text, const NameResolver& resolve) {
  return ExpressionParser(text, resolve).whole();
}

Sentence parse_sentence(std::string_view text, const NameResolver& resolve) {
  std::vector<std::pair<std::string, Expression>> parts;
  for (size_t open = text.find('{'); open != std::string_view::npos; open = text.find('{')) {
    const size_t close = text.find('}', open);
    if (close == std::string_view::npos) throw bad_input("a {{ is never closed");
    parts.emplace_back(text.substr(0, open),
                       parse_expression(text.substr(open + 1, close - open - 1), resolve));
    text.remove_prefix(close + 1);
  }
  return [parts, tail = std::string(text)](const Observations& seen) {
    std::string sentence;
    for (const auto& [before, value] : parts) sentence += before + format_reading(value(seen));
    return sentence + tail;
  };
}

bool is_true(double value) { return !std::isnan(value) && value != 0; }

std::string format_reading(double value) {
  if (std::isnan(value)) return "?";
  if (std::abs(value) < 0.005) return "0";
  for (const char* suffix : {"", "k", "M", "G", "T"}) {
    if (std::abs(value) < 999.5)
      return fmt::format("{:.{}g}{}", value, std::abs(value) < 1 ? 2 : 3, suffix);
    value /= 1000;
  }
  return fmt::format("{:.0f}P", value);
}

}  // namespace hawkeye
