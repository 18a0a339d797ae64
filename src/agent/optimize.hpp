#pragma once

#include <memory>
#include <string>
#include <vector>

#include "evaluate/evaluator.hpp"
#include "run/run.hpp"

namespace hawkeye {

/// One per device. Several runs may share them, at once too. The first measures each winner.
using Workers = std::vector<std::shared_ptr<Worker>>;

/// Makes the folder of a new run on these workers' architecture; an empty `folder` is the default
/// one. Throws bad_input for settings that cannot work.
std::unique_ptr<Run> create_run(const fs::path& folder, RunSettings settings,
                                const Workers& workers);

/// Reopens a run, to go on under `settings`. One that has ended stays so unless they are new.
/// Throws bad_input if they change the terms that its verdicts were given on.
std::unique_ptr<Run> resume_run(const fs::path& folder, RunSettings settings);

/// Takes a new or resumed run to its end: library, tuner, model, and the winner's last measurement.
/// The result is `run.record()`; see outcome.hpp. Progress goes to the log, each line after
/// `label`. Throws Error for a broken op, or an absent chip, compiler or server. A run in which
/// nothing happened is then removed, and any other can be resumed.
void optimize(Run& run, const Workers& workers, const std::string& label = "");

}  // namespace hawkeye
