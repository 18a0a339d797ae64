#include "taxonomy/pattern.hpp"

#include <regex>

#include "support/error.hpp"

namespace hawkeye {

struct Pattern::Compiled {
  std::regex regex;
};

Pattern::Pattern(const std::string& text) {
  try {
    compiled_ = std::make_shared<Compiled>(Compiled{std::regex(text)});
  } catch (const std::regex_error&) {
    throw bad_input("'{}' is not a regular expression", text);
  }
}

int Pattern::count_in(const std::map<std::string, int>& counts) const {
  int total = 0;
  for (const auto& [name, count] : counts) {
    if (std::regex_search(name, compiled_->regex, std::regex_constants::match_continuous)) {
      total += count;
    }
  }
  return total;
}

}  // namespace hawkeye
