#pragma once

#include <string>
#include <vector>

#include "agent/search.hpp"

namespace hawkeye {

/// The rules. They stay the same for all of a run's conversations, so providers can cache them.
std::string system_prompt(const Search& search);

/// The tools that make sense with this run's --context.
std::vector<ToolSpec> offered_tools(const Search& search);

enum class Length { kFull, kBrief };

/// Starts a conversation for `agent`, from the task and the record of what was tried, and returns
/// its id. `cause` is a Briefed::cause, and decides which kernel the agent starts from.
int begin_conversation(const Search& search, int agent, const std::string& cause, Length length);

}  // namespace hawkeye
