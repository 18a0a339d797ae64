#pragma once

#include <string>

#include "suite/suite.hpp"
#include "support/error.hpp"

namespace hawkeye {

/// results.json, and what --json prints.
Json suite_json(const SuiteOutcome& outcome);

/// The table for a terminal.
std::string suite_text(const SuiteOutcome& outcome);

/// Writes results.json, junit.xml and summary.md.
void write_summaries(const SuiteOutcome& outcome, const fs::path& folder);

ExitCode suite_exit_code(const SuiteOutcome& outcome);

}  // namespace hawkeye
