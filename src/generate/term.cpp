#include "generate/term.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/text.hpp"

namespace hawkeye::generate {
namespace {

using Form = Term::Form;

std::string float_text(double value) {
  if (std::isnan(value)) return "NAN";
  if (std::isinf(static_cast<float>(value))) return "math::kInfinity";
  const std::string digits = fmt::format("{}", static_cast<float>(value));
  return digits + (digits.find_first_of(".e") == std::string::npos ? ".0f" : "f");
}

bool is_comparison(const std::string& sign) {
  return std::set<std::string>{"==", "!=", "<", "<=", ">", ">="}.contains(sign);
}

}  // namespace

TermId Terms::add(Term term) {
  const auto [place, is_new] = known_.emplace(
      std::tuple(term.form, term.kind, term.text, term.operands), static_cast<int>(terms_.size()));
  if (!is_new) return place->second;
  for (const TermId operand : term.operands) {
    if (term.form != Form::kPass) term.varies = std::max(term.varies, terms_[operand].varies);
  }
  terms_.push_back(std::move(term));
  return place->second;
}

TermId Terms::coordinate(const std::string& text, Varies varies) {
  return add({.text = text, .kind = Kind::kInteger, .varies = varies, .natural = true});
}

TermId Terms::member(const std::string& name, Kind kind) {
  return add({.text = name, .kind = kind, .members = {name}});
}

TermId Terms::number(double value, Kind kind) {
  if (kind == Kind::kBool) value = value != 0;
  if (kind == Kind::kInteger) value = std::trunc(value);
  if (value < 0) {
    const TermId negative = prefix("-", number(-value, kind));
    edit(negative).literal = value;
    return negative;
  }
  const std::string text = kind == Kind::kFloat  ? float_text(value)
                           : kind == Kind::kBool ? fmt::format("{}", value != 0)
                           : value >= 0x1p63     ? "INT64_MAX"
                                                 : fmt::format("{:.0f}", value);
  return add({.text = text, .kind = kind, .natural = kind != Kind::kFloat, .literal = value});
}

TermId Terms::size(const Size& size) {
  if (const auto value = size.constant())
    return number(static_cast<double>(*value), Kind::kInteger);
  const std::string text = size.text();
  return add({.text = text.find_first_of(" -") == std::string::npos ? text : '(' + text + ')',
              .kind = Kind::kInteger,
              .natural = !contains(text, "-"),
              .members = size.symbols()});
}

TermId Terms::call(const std::string& format, Kind kind, std::vector<TermId> operands) {
  return add({.form = Form::kCall, .text = format, .operands = std::move(operands), .kind = kind});
}

TermId Terms::math(const std::string& function, const std::vector<TermId>& operands) {
  return call("math::" + function + (operands.size() == 1 ? "({0})" : "({0}, {1})"),
              terms_[operands[0]].kind, operands);
}

TermId Terms::prefix(const std::string& sign, TermId operand) {
  const Term& inner = terms_[operand];
  if (inner.form == Form::kPrefix && inner.text == sign) return inner.operands[0];
  return add({.form = Form::kPrefix, .text = sign, .operands = {operand}, .kind = inner.kind});
}

TermId Terms::infix(TermId a, const std::string& sign, TermId b) {
  const Term& left = terms_[a];
  const Term& right = terms_[b];
  const bool is_logic = left.kind == Kind::kBool;
  const bool keeps_zero = sign == "+" || sign == "|";
  const bool keeps_one = sign == "*" || (is_logic && sign == "&");
  if ((right.literal == 0 && (keeps_zero || sign == "-")) ||
      (right.literal == 1 && (keeps_one || sign == "/")))
    return a;
  if ((left.literal == 0 && keeps_zero) || (left.literal == 1 && keeps_one)) return b;
  return add({.form = Form::kInfix,
              .text = sign,
              .operands = {a, b},
              .kind = is_comparison(sign) ? Kind::kBool : left.kind,
              .natural = left.natural && right.natural && sign != "-"});
}

TermId Terms::convert(TermId term, Kind kind) {
  const Term& from = terms_[term];
  if (from.kind == kind) return term;
  if (from.literal) return number(*from.literal, kind);
  if (kind == Kind::kBool) return infix(term, "!=", number(0, from.kind));
  if (kind == Kind::kFloat && from.kind == Kind::kBool) {
    return select(term, number(1, kind), number(0, kind));
  }
  const char* type = kind == Kind::kFloat ? "float" : from.kind == Kind::kBool ? "int" : "int64_t";
  return call(fmt::format("static_cast<{}>({{0}})", type), kind, {term});
}

TermId Terms::as_long(TermId term) {
  Term wide = terms_[term];
  if (wide.literal && std::abs(*wide.literal) > std::numeric_limits<int>::max()) return term;
  if (wide.literal >= 0) {
    wide.text += 'L';
    wide.literal.reset();
    return add(wide);
  }
  return add({.form = Form::kCall,
              .text = "int64_t{{0}}",
              .operands = {term},
              .kind = Kind::kInteger,
              .natural = wide.natural});
}

TermId Terms::select(TermId condition, TermId a, TermId b) {
  if (const auto known = terms_[condition].literal) return *known != 0 ? a : b;
  if (a == b) return a;
  const Kind kind = terms_[a].kind;
  if (kind == Kind::kBool) {
    return infix(infix(condition, "&", a), "|", infix(prefix("!", condition), "&", b));
  }
  return call(kind == Kind::kFloat ? "select({0}, {1}, {2})" : "({0} ? {1} : {2})", kind,
              {condition, a, b});
}

TermId Terms::named(TermId term, const std::string& name) {
  if (terms_[term].name.empty()) edit(term).name = name;
  return term;
}

}  // namespace hawkeye::generate
