#pragma once

#include <string>
#include <vector>

#include "support/json.hpp"
#include "support/process.hpp"

namespace hawkeye {

/// What a process that handles a candidate may do, beyond reading the system's own programs and
/// libraries. It never has the network, and cannot signal or trace a process outside.
struct Confinement {
  std::vector<std::string> readable;
  std::vector<std::string> writable;
  bool starts_programs = true;
  bool local_sockets = false;      ///< GPU drivers use them while they start.
  size_t address_space_bytes = 0;  ///< 0: no limit.
};
HAWKEYE_DECLARE_JSON(Confinement);

/// Confines this process for good, with Landlock and seccomp as far as the host's kernel has them.
/// Landlock covers the calling thread and those that it starts later.
void confine(const Confinement& confinement);

/// `arguments`, run in `scratch` under the confinement, with an environment that holds no secrets.
/// The process is killed when the thread that starts it ends.
Command confined_command(Confinement confinement, const fs::path& scratch,
                         const std::vector<std::string>& arguments);

/// The other half of confined_command: `hawkeye confine`.
[[noreturn]] void exec_confined(const std::string& settings,
                                const std::vector<std::string>& arguments);

/// What this host cannot enforce, as sentences.
std::vector<std::string> confinement_gaps();

}  // namespace hawkeye
