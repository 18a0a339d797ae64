#pragma once

#include <memory>
#include <string>
#include <vector>

#include "evaluate/evaluator.hpp"
#include "remote/place.hpp"

namespace hawkeye {

/// Throws machine_lacks, in ssh's or Slurm's own words, if the place gives no worker.
std::shared_ptr<Worker> start_worker(const Place& place, WorkerOptions options);

/// One for each place, started side by side. Throws machine_lacks if their architectures differ.
std::vector<std::shared_ptr<Worker>> start_workers(const std::vector<Place>& places,
                                                   const WorkerOptions& options);

/// `hawkeye tether COMMAND...`: runs the command, and ends it once our input's other end is closed.
/// A waiting srun reads no input, so it would stay in the queue after its driver has gone.
[[noreturn]] void run_tethered(const std::vector<std::string>& command);

}  // namespace hawkeye
