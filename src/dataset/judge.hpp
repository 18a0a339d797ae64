#pragma once

#include <istream>
#include <memory>

#include "evaluate/evaluator.hpp"

namespace hawkeye {

struct JudgeOptions {
  OpRequest terms;   ///< For every op; its path is left empty.
  int jobs = 0;      ///< Requests in progress at once. 0: two more than the worker's cores.
  int open_ops = 4;  ///< Ops that stay loaded, each with its tensors on the device.
};

/// Answers the JSON lines of `input` (docs/training.md) on the descriptor `output`, in the order in
/// which they finish, until the input ends. A bad request gets an error and ends nothing.
void serve_verdicts(const std::shared_ptr<Worker>& worker, const JudgeOptions& options,
                    std::istream& input, int output);

}  // namespace hawkeye
