#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace hawkeye {

/// Replaces each {{lower_case_name}}. What a value holds is never read as a placeholder.
std::string substitute(std::string_view text,
                       const std::function<std::string(const std::string&)>& value_of);

}  // namespace hawkeye
