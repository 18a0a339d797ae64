#pragma once

#include <map>
#include <memory>
#include <string>

namespace hawkeye {

/// A regular expression that is matched from the start of a name.
class Pattern {
 public:
  /// Throws bad_input if it is malformed.
  explicit Pattern(const std::string& text);

  /// The sum of the counts whose name matches.
  int count_in(const std::map<std::string, int>& counts) const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace hawkeye
