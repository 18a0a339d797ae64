#pragma once

#include <string>
#include <vector>

#include "support/confinement.hpp"
#include "support/json.hpp"

namespace hawkeye {

// The runner and the oracle both find these descriptors open when they start.
constexpr int kChannelDescriptor = 3;
constexpr int kArenaDescriptor = 4;

struct RunnerSettings {
  std::string device_library;
  int device = 0;
  std::string counters_library;  ///< Empty: read no counters.
  std::vector<std::string> counters;
  bool separate_tensors = false;  ///< One allocation each, so that a memory checker sees the edges.
  bool runs_exit_handlers = false;  ///< A profiler around the runner reports from one.
  Confinement confinement;          ///< Tightened to this before the kernel is loaded.
};
HAWKEYE_DECLARE_JSON(RunnerSettings);

/// `hawkeye runner`: the only process in which a candidate's code runs. It answers the worker's
/// requests until the channel closes. docs/architecture.md lists them.
[[noreturn]] void serve_runner(const RunnerSettings& settings);

}  // namespace hawkeye
