#pragma once

#include <string>

#include "model/conversation.hpp"

namespace hawkeye {

/// Why `arguments` do not fit the tool's schema, as a sentence for the model; empty if they do.
/// First mends what is unambiguous: a null for an absent argument, a number for a name and back.
std::string mend_arguments(const ToolSpec& tool, Json& arguments);

}  // namespace hawkeye
