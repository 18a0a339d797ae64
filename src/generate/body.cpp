#include "generate/body.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "support/text.hpp"

namespace hawkeye::generate {
namespace {

constexpr size_t kLongestExpression = 66, kLongestShortLambda = 40;
constexpr int kPrefixLooseness = 1, kSumLooseness = 3;

int looseness_of(const std::string& sign) {
  if (sign == "*" || sign == "/" || sign == "%") return 2;
  return sign == "+" || sign == "-" ? kSumLooseness : kSumLooseness + 1;
}

void visit_operands_first(const Terms& terms, TermId id, std::set<TermId>& seen,
                          std::vector<TermId>& order) {
  if (!seen.insert(id).second) return;
  for (const TermId operand : terms[id].operands) visit_operands_first(terms, operand, seen, order);
  order.push_back(id);
}

std::string indented(const std::vector<std::string>& lines, const std::string& margin) {
  std::string text;
  for (const auto& line : lines) text += margin + replace_all(line, "\n", '\n' + margin) + '\n';
  return text;
}

}  // namespace

std::vector<TermId> reachable(const Terms& terms, const std::vector<TermId>& roots) {
  std::set<TermId> seen;
  std::vector<TermId> order;
  for (const TermId root : roots) visit_operands_first(terms, root, seen, order);
  return order;
}

Body::Body(const Terms& terms, Names names, const std::vector<TermId>& roots, Types types)
    : terms_(terms), types_(types), function_{.names = std::move(names)} {
  for (const TermId root : roots) count_uses(root, function_, false);
}

void Body::count_uses(TermId id, Scope& scope, bool only_varying) const {
  if (++scope.uses[id] > 1 || (only_varying && terms_[id].varies == Varies::kNever)) return;
  for (const TermId operand : terms_[id].operands) count_uses(operand, scope, only_varying);
}

Body::Text Body::spell(const Term& term) {
  const auto operand = [&](size_t i, int loosest) {
    const Text text = text_of(term.operands[i]);
    return text.looseness > loosest ? '(' + text.code + ')' : text.code;
  };
  if (term.form == Term::Form::kPass) {
    return {replace_all(term.text, "{0}", lambda(term.operands, "return {0};"))};
  }
  if (term.form == Term::Form::kPrefix) return {term.text + operand(0, 0), kPrefixLooseness};
  if (term.form == Term::Form::kInfix) {
    const int looseness = looseness_of(term.text);
    const bool is_logic = term.text == "&" || term.text == "|" || term.text == "^" ||
                          term.text == "<<" || term.text == ">>";
    const int loosest = is_logic ? kPrefixLooseness : std::min(looseness, kSumLooseness);
    const std::string left = operand(0, loosest);
    return {fmt::format("{} {} {}", left, term.text, operand(1, std::min(loosest, looseness - 1))),
            looseness};
  }
  std::string code = term.form == Term::Form::kKept ? "row.keep({0})" : term.text;
  for (size_t i = 0; i < term.operands.size(); ++i) {
    code = replace_all(code, fmt::format("{{{}}}", i), operand(i, kSumLooseness + 1));
  }
  return {code};
}

/// Gives its longest operands variables, until it fits a line.
Body::Text Body::shortened(const Term& term) {
  Text text = spell(term);
  if (term.form == Term::Form::kPass || text.code.size() <= kLongestExpression) return text;
  std::multimap<size_t, TermId, std::greater<>> by_length;
  for (const TermId operand : term.operands)
    by_length.emplace(text_of(operand).code.size(), operand);
  for (const auto& [length, operand] : by_length) {
    if (text.code.size() <= kLongestExpression) break;
    declare(operand);
    text = spell(term);
  }
  return text;
}

Body::Text Body::text_of(TermId id, bool wants_variable) {
  const Term& term = terms_[id];
  Scope& scope = pass_ && term.varies != Varies::kNever ? *pass_ : function_;
  if (const auto known = scope.variables.find(id); known != scope.variables.end()) {
    return {known->second};
  }
  Text text = shortened(term);
  const bool is_plain = term.form == Term::Form::kAtom || term.literal;
  const bool stands_out = wants_variable || term.form == Term::Form::kPass || scope.uses[id] > 1;
  if (is_plain || !stands_out) return text;

  const std::string wish =
      term.name.empty() ? term.kind == Kind::kInteger ? "index" : "value" : term.name;
  std::string name = scope.names.variable(wish);
  scope.lines.push_back(fmt::format(
      "const {} {} = {};", term.kind == Kind::kFloat && types_ == Types::kNamed ? "float" : "auto",
      name, text.code));
  return {scope.variables[id] = name};
}

std::string Body::lambda(const std::vector<TermId>& roots, const std::string& pattern) {
  Scope pass;
  for (const TermId root : roots) count_uses(root, pass, true);
  Scope* const outer = std::exchange(pass_, &pass);
  // What is steady comes first, so that the pass's own names can avoid the function's.
  for (const auto& [id, uses] : pass.uses) {
    const Term& term = terms_[id];
    if (term.varies == Varies::kNever) text_of(id, term.kind == Kind::kFloat);
  }
  pass.names = function_.names;
  std::vector<std::string> statements;
  statements.reserve(roots.size());
  for (const TermId root : roots) {
    statements.push_back(replace_all(pattern, "{0}", text_of(root).code));
  }
  pass_ = outer;
  if (pass.lines.empty() && statements.size() == 1 && statements[0].size() <= kLongestShortLambda) {
    return "[&](auto& at) { " + statements[0] + " }";
  }
  return "[&](auto& at) {\n" + indented(pass.lines, "  ") + indented(statements, "  ") + '}';
}

void Body::add(const std::string& pattern, TermId term) {
  const std::string code = text_of(term).code;
  function_.lines.push_back(replace_all(pattern, "{0}", code));
}

void Body::add_pass(const std::string& pattern, const std::vector<TermId>& statements) {
  const std::string code = lambda(statements, "{0};");
  function_.lines.push_back(replace_all(pattern, "{0}", code));
}

std::string Body::as_function(const std::string& head) const {
  return fmt::format("  HAWKEYE_HOOK {} const {{\n{}  }}\n", head,
                     indented(function_.lines, "    "));
}

}  // namespace hawkeye::generate
