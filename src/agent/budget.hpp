#pragma once

#include <optional>
#include <string>

#include "run/run.hpp"

namespace hawkeye {

/// "time" or "target" if that ends all work, the tuner's too.
std::optional<std::string> deadline_reached(const Run& run);

/// The limit that forbids another reply, as an Ended::cause. `pending_turns` are being taken.
std::optional<std::string> budget_spent(const Run& run, int pending_turns = 0);

/// A sentence for the model; empty for an MCP client, which has no budget here.
std::string turns_left(const RunSettings& settings, int turns_taken);

/// "12/100 turns, 1.4M tokens, $3.20"
std::string describe_spend(const RunRecord& run);

}  // namespace hawkeye
