#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "generate/names.hpp"
#include "generate/term.hpp"

namespace hawkeye::generate {

/// Every term that these need, each once, operands first.
std::vector<TermId> reachable(const Terms& terms, const std::vector<TermId>& roots);

/// Prints terms as the statements of one function. A term gets a variable if it is used twice, is
/// long, or does not vary where its user does.
class Body {
 public:
  enum class Types { kNamed, kDeduced };

  /// `roots` are all that will be printed.
  Body(const Terms& terms, Names names, const std::vector<TermId>& roots,
       Types types = Types::kNamed);

  /// Gives it its variable now.
  void declare(TermId term) { text_of(term, true); }
  /// Adds `pattern`, with the term in place of {0}, after what the term needs.
  void add(const std::string& pattern, TermId term);
  /// Adds `pattern`, with a function of `at` that evaluates these statements in place of {0}.
  void add_pass(const std::string& pattern, const std::vector<TermId>& statements);

  /// The function, indented as a member of a struct.
  std::string as_function(const std::string& head) const;

 private:
  struct Text {
    std::string code;
    int looseness = 0;  ///< Of its outermost operator. 0 binds tightest.
  };

  struct Scope {
    std::map<TermId, int> uses;
    std::map<TermId, std::string> variables;
    std::vector<std::string> lines;
    Names names;
  };

  Text text_of(TermId id, bool wants_variable = false);
  Text spell(const Term& term);
  Text shortened(const Term& term);
  std::string lambda(const std::vector<TermId>& roots, const std::string& pattern);
  void count_uses(TermId id, Scope& scope, bool only_varying) const;

  const Terms& terms_;
  Types types_;
  Scope function_;
  Scope* pass_ = nullptr;
};

}  // namespace hawkeye::generate
