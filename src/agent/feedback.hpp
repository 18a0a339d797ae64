#pragma once

#include <string>

#include "run/record.hpp"

// Verdicts as the model reads them. Without the grid as its context, it sees no scorecard.

namespace hawkeye {

/// All that the model should know of a candidate. It opens with the status.
std::string candidate_feedback(const RunRecord& run, const RecordedCandidate& candidate);

/// One line each for the candidates that matter most, up to `limit`: gains, stepping stones and the
/// latest.
std::string attempts_table(const RunRecord& run, size_t limit);

/// Registers, spills and shared memory, a line for each function.
std::string resources_text(const MachineCode& code);

std::string sweep_table(const std::vector<Variant>& variants);

/// The candidates that came of a candidate's sweep.
std::string finalists_table(const RunRecord& run, int tuned);

}  // namespace hawkeye
