#pragma once

#include "evaluate/workbench.hpp"

// The steps from a candidate's source to its verdict, in the worker.

namespace hawkeye {

/// not_run with the machine code, or compile_error.
Verdict compile_candidate(Workbench& bench, const Candidate& candidate, Libraries libraries);

Verdict evaluate_candidate(Workbench& bench, const OpHandle& op, const Candidate& candidate,
                           const Progress& progress);

std::map<std::string, double> time_baselines_alone(Workbench& bench, const OpHandle& op,
                                                   const Progress& progress);

}  // namespace hawkeye
