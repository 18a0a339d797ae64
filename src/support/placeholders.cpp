#include "support/placeholders.hpp"

namespace hawkeye {

std::string substitute(std::string_view text,
                       const std::function<std::string(const std::string&)>& value_of) {
  std::string filled;
  for (size_t open = text.find("{{"); open != std::string_view::npos; open = text.find("{{")) {
    const size_t end = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_", open + 2);
    if (end == std::string_view::npos || end == open + 2 || text.substr(end, 2) != "}}") {
      filled += text.substr(0, open + 1);
      text.remove_prefix(open + 1);
      continue;
    }
    filled += text.substr(0, open);
    filled += value_of(std::string(text.substr(open + 2, end - open - 2)));
    text.remove_prefix(end + 2);
  }
  return filled.append(text);
}

}  // namespace hawkeye
