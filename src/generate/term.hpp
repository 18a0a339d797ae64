#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/size.hpp"

namespace hawkeye::generate {

using TermId = int;

enum class Kind { kBool, kInteger, kFloat, kStatement, kOther };

/// Within one call of a hook. A row's index is steady, and so is an attention's head.
enum class Varies { kNever, kByRun, kByElement };

/// A C++ expression.
struct Term {
  enum class Form {
    kAtom,    ///< `text`
    kCall,    ///< `text`, with {0}, {1}, ... for the operands
    kPrefix,  ///< `text` is the operator
    kInfix,
    kPass,  ///< `text`, with {0} for a function of `at` that gives the operand
    kKept,  ///< The operand, as `row.keep` gives it
  };

  Form form = Form::kAtom;
  std::string text;
  std::vector<TermId> operands;
  Kind kind = Kind::kOther;
  Varies varies = Varies::kNever;
  bool natural = false;           ///< An integer that is never negative.
  std::optional<double> literal;  ///< Its value, if it is a number.
  std::string name;               ///< For a variable that holds it.
  std::set<std::string> members;  ///< Those of the hook's struct that `text` names.
};

/// The expressions of one launch's hooks. Equal ones have one id.
class Terms {
 public:
  const Term& operator[](TermId id) const { return terms_.at(id); }
  Term& edit(TermId id) { return terms_.at(id); }
  TermId add(Term term);

  TermId coordinate(const std::string& text, Varies varies);
  TermId member(const std::string& name, Kind kind);
  TermId number(double value, Kind kind);
  TermId size(const Size& size);
  TermId call(const std::string& format, Kind kind, std::vector<TermId> operands);
  /// A function of <hawkeye/hooks/math.h>.
  TermId math(const std::string& function, const std::vector<TermId>& operands);
  TermId prefix(const std::string& sign, TermId operand);
  /// Leaves out what changes nothing, such as `+ 0`.
  TermId infix(TermId a, const std::string& sign, TermId b);
  TermId convert(TermId term, Kind kind);
  /// An integer, as an int64_t.
  TermId as_long(TermId term);
  TermId select(TermId condition, TermId a, TermId b);
  /// Gives it a name, unless it has one.
  TermId named(TermId term, const std::string& name);

 private:
  std::deque<Term> terms_;
  std::map<std::tuple<Term::Form, Kind, std::string, std::vector<TermId>>, TermId> known_;
};

}  // namespace hawkeye::generate
