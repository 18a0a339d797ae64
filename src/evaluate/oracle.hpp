#pragma once

#include <optional>
#include <string>

#include "support/channel.hpp"
#include "support/process.hpp"

namespace hawkeye {

/// --python, HAWKEYE_PYTHON, the tools folder's, or python3. Throws machine_lacks.
fs::path find_python(const std::string& chosen);

/// The Python process of src/oracle/, which holds PyTorch and the expected outputs.
class Oracle {
 public:
  /// Returns at once; the first request waits for PyTorch. `arena` is the file that it shares.
  Oracle(const fs::path& python, int arena, bool on_host);

  /// Throws the oracle's errors, and one that explains its death.
  Json ask(const std::string& action, Json arguments = Json::object());

  bool alive() const { return !channel_.closed(); }
  const Process& process() const { return *process_; }

 private:
  Oracle(const fs::path& python, int arena, bool on_host,
         std::pair<Descriptor, Descriptor> sockets);

  fs::path python_;
  Channel channel_;
  std::optional<Process> process_;
  bool answered_ = false;
};

/// One op that the oracle has open.
struct OracleSession {
  Oracle& oracle;
  std::string key;

  Json ask(const std::string& action, Json arguments = Json::object()) const {
    arguments["session"] = key;
    return oracle.ask(action, std::move(arguments));
  }
};

/// Gives kernels and baselines on the host the same threads. Unbound, the threads of a team that
/// wakes from sleep often share one core.
void bind_openmp_threads(Command& command);

/// Tells a dry run which device it stands for, since autocast's rules differ between them.
void name_target_device(Command& command, bool on_host);

}  // namespace hawkeye
