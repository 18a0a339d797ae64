#pragma once

#include <string>

#include "run/record.hpp"

// The result of a run that has ended.

namespace hawkeye {

/// Why the answer is no, with the next step; empty if there is a correct kernel that passes
/// --min-speedup.
std::string shortfall(const RunRecord& run);

/// What `hawkeye optimize --json` prints.
Json outcome_json(const RunRecord& run);

/// The closing table, and where the files are.
std::string outcome_text(const RunRecord& run);

/// How to go on with a run that was cut off.
std::string resume_advice(const fs::path& folder);

}  // namespace hawkeye
