#pragma once

#include <CLI/CLI.hpp>

#include "run/settings.hpp"

namespace hawkeye::cli {

/// --turns, --max-tokens, --max-cost, --max-time, --target-speedup, --agents, --plateau
void add_budget_flags(CLI::App& command, RunSettings& settings);

/// --from, --no-library, --tune-time, --hint, --context, --prompts
void add_search_flags(CLI::App& command, RunSettings& settings);

/// Turn "30m" into seconds, and "500k" into tokens.
CLI::Validator duration();
CLI::Validator token_count();

/// Accepts a finite number above 0.
CLI::Validator positive_number();

}  // namespace hawkeye::cli
