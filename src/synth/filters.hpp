#pragma once

#include <array>
#include <map>
#include <memory>
#include <string>

#include "evaluate/evaluator.hpp"
#include "support/files.hpp"
#include "synth/graph.hpp"

namespace hawkeye::synth {

/// The reasons to drop a task, in the order that they are tried.
constexpr std::array kFilters = {"invalid", "duplicate", "excluded", "eager",    "memory",
                                 "random",  "self_test", "too_fast", "too_slow", "compile"};

/// What a task must meet.
struct Terms {
  std::string dtype = "float32";
  double min_ms = 1;
  double max_ms = 100;
  bool compile = true;
};

struct Fate {
  std::string filter;  ///< Empty: the task is kept.
  std::string reason;
  int64_t batch = 0;
  std::map<std::string, double> baseline_us;
};

/// A guess at the batch size that puts the task near the low end of the window, where it is
/// cheapest to verify.
int64_t first_batch(const Graph& graph, const Terms& terms, const Machine& machine);

/// Runs the task on the worker's device, and scales its batch toward the window. `file` is scratch.
/// Throws machine_lacks for what no task could get past, such as an absent chip.
Fate try_task(const Graph& graph, const Terms& terms, const std::shared_ptr<Worker>& worker,
              const fs::path& file);

}  // namespace hawkeye::synth
