#pragma once

#include <string>

#include "run/record.hpp"

// A kernel as a folder that needs no hawkeye (docs/export.md).

namespace hawkeye {

constexpr int kManifestVersion = 1;

struct ExportOptions {
  fs::path folder;
  std::string package;  ///< The name in Python, C and CMake. Empty: OP_kernel.
  std::string python;   ///< Empty: the run's if it is here, else the default.
  int candidate = 0;    ///< 0: the best.
  bool unverified = false;
};

/// Writes the folder, and returns its manifest. An earlier export there is replaced. Throws
/// kAnswerIsNo if the kernel is not verified, and bad_input if a file of the user's would be lost.
Json export_kernel(const RunRecord& run, const ExportOptions& options);

/// What it takes to judge an export again.
struct ExportedKernel {
  OpRequest op;
  std::string arch;
  fs::path file;
  std::string source;  ///< With the export's headers before it, if ours have changed since.
};

/// Warns of files that were edited. Throws bad_input if the folder is not an export.
ExportedKernel read_export(const fs::path& folder);

}  // namespace hawkeye
