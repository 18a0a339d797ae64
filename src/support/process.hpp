#pragma once

#include <sys/types.h>

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "support/environment.hpp"
#include "support/files.hpp"

namespace hawkeye {

struct Command {
  std::vector<std::string> arguments;
  std::vector<std::string> environment = environment_without_keys();
  fs::path directory;              ///< Empty: this process's.
  std::map<int, int> descriptors;  ///< The child's number to ours. Stdin defaults to /dev/null.
};

/// How a process ended.
struct Exit {
  int code = 0;
  int signal = 0;

  bool ok() const { return code == 0 && signal == 0; }
  /// "exit status 1", "Segmentation fault".
  std::string describe() const;
};

/// A child in a process group of its own. The whole group is killed when this goes out of scope.
/// Whatever it prints on descriptors that the command does not map is kept, up to a limit.
class Process {
 public:
  /// Throws machine_lacks if the program cannot be started.
  explicit Process(const Command& command, size_t output_limit = 65536);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t id() const { return pid_; }

  /// Nothing if it is still running after `seconds`.
  std::optional<Exit> wait(double seconds);
  Exit kill();

  /// Stops all of its threads, and returns when they have stopped.
  void pause() const;
  void resume() const;

  /// The start and the end of what it printed; complete once it has ended.
  std::string output() const;

  /// Private memory in use, in bytes.
  size_t memory_bytes() const;

 private:
  void collect_output();

  pid_t pid_ = -1;
  std::optional<Exit> exit_;
  size_t output_limit_;
  Descriptor output_pipe_;
  mutable std::mutex output_mutex_;
  std::string output_head_, output_tail_;
  size_t output_left_out_ = 0;
  std::jthread collector_;
};

struct Completed {
  Exit exit;
  bool timed_out = false;
  std::string output;  ///< Stdout and stderr together.

  bool ok() const { return !timed_out && exit.ok(); }
};

Completed run_command(const Command& command, double timeout_seconds, size_t output_limit = 65536);

/// For a process that is about to exit while other threads still own children.
void kill_all_children();

/// Null-terminated, as exec wants them. The pointers are into `strings`.
std::vector<char*> c_strings(const std::vector<std::string>& strings);

}  // namespace hawkeye
