#pragma once

#include <string>
#include <vector>

#include "run/settings.hpp"
#include "support/files.hpp"
#include "target/architecture.hpp"

// A suite file (docs/suites.md) as the jobs that it asks for.

namespace hawkeye {

/// One op on one architecture at one shape, or at several that one kernel must serve.
struct SuiteJob {
  std::string name;
  std::string shape;       ///< Fit for a file name; empty for the op file's own sizes.
  RunSettings settings;    ///< Its `arch` is empty until the workers' is known.
  double tolerance = 0.1;  ///< How much slower than its record the kernel may become.

  /// "softmax/sm_90-M=512": the job's place under the kernels' folder, less the extension.
  std::string id() const;
};

struct SuitePlan {
  std::string name;
  fs::path kernels;  ///< The committed ones. Empty for a folder of ops, which names no place.
  std::vector<SuiteJob> jobs;
};

/// Reads a suite file, or takes each op of a folder. `defaults` holds what the file leaves out, and
/// its `arch`, if any, also selects among the file's. Throws bad_input with the entry and field.
SuitePlan read_suite(const fs::path& path, const RunSettings& defaults,
                     const std::vector<Architecture>& architectures);

}  // namespace hawkeye
