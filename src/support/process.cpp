#include "support/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <fstream>
#include <set>

#include "support/error.hpp"
#include "support/log.hpp"
#include "support/stopwatch.hpp"
#include "support/text.hpp"

namespace hawkeye {
namespace {

std::mutex live_groups_mutex;
std::set<pid_t> live_groups;

pid_t spawn(const Command& command, int output) {
  auto descriptors = command.descriptors;
  descriptors.emplace(STDOUT_FILENO, output);
  descriptors.emplace(STDERR_FILENO, output);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (!descriptors.contains(STDIN_FILENO)) {
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  }
  // Moved out of the way first, since one mapping's source may be another's destination.
  std::vector<Descriptor> sources;
  const int first_unused = descriptors.rbegin()->first + 1;
  for (const auto& [theirs, ours] : descriptors) {
    sources.emplace_back(::fcntl(ours, F_DUPFD_CLOEXEC, first_unused));
    posix_spawn_file_actions_adddup2(&actions, sources.back().get(), theirs);
  }
  posix_spawn_file_actions_addclosefrom_np(&actions, first_unused);
  if (!command.directory.empty()) {
    posix_spawn_file_actions_addchdir_np(&actions, command.directory.c_str());
  }

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);

  pid_t pid = -1;
  const auto arguments = c_strings(command.arguments);
  const int error = posix_spawnp(&pid, arguments[0], &actions, &attributes, arguments.data(),
                                 c_strings(command.environment).data());
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) throw machine_lacks("cannot start {}: {}", arguments[0], std::strerror(error));
  return pid;
}

}  // namespace

std::vector<char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const auto& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

void kill_all_children() {
  // Never unlocked, so that no thread starts another.
  live_groups_mutex.lock();
  for (const pid_t group : live_groups) ::kill(-group, SIGKILL);
}

std::string Exit::describe() const {
  return signal != 0 ? ::strsignal(signal) : fmt::format("exit status {}", code);
}

Process::Process(const Command& command, size_t output_limit) : output_limit_(output_limit) {
  log::debug("start: " + join(command.arguments, " "));
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw machine_lacks("cannot open a pipe: {}", std::strerror(errno));
  }
  output_pipe_ = Descriptor(ends[0]);
  const Descriptor write_end(ends[1]);
  {
    const std::scoped_lock lock(live_groups_mutex);
    pid_ = spawn(command, write_end.get());
    live_groups.insert(pid_);
  }
  // A descendant that left the group may hold the pipe open, so its end is not waited for.
  collector_ = std::jthread([this](const std::stop_token& stop) {
    while (output_pipe_) {
      const bool last_look = stop.stop_requested();
      pollfd readable{output_pipe_.get(), POLLIN, 0};
      if (::poll(&readable, 1, last_look ? 0 : 50) > 0) {
        collect_output();
      } else if (last_look) {
        return;
      }
    }
  });
}

Process::~Process() { kill(); }

void Process::collect_output() {
  std::array<char, 65536> block;
  const ssize_t count = ::read(output_pipe_.get(), block.data(), block.size());
  if (count == 0) output_pipe_.close();
  if (count <= 0) return;

  const std::scoped_lock lock(output_mutex_);
  const size_t tail_limit = std::min<size_t>(output_limit_ / 4, 16384);
  const size_t to_head = std::min<size_t>(count, output_limit_ - tail_limit - output_head_.size());
  output_head_.append(block.data(), to_head);
  output_tail_.append(block.data() + to_head, count - to_head);
  if (output_tail_.size() > tail_limit) {
    output_left_out_ += output_tail_.size() - tail_limit;
    output_tail_.erase(0, output_tail_.size() - tail_limit);
  }
}

std::string Process::output() const {
  const std::scoped_lock lock(output_mutex_);
  if (output_left_out_ == 0) return output_head_ + output_tail_;
  return fmt::format("{}\n[{} bytes left out]\n{}", output_head_, output_left_out_, output_tail_);
}

std::optional<Exit> Process::wait(double seconds) {
  const Stopwatch waited;
  while (!exit_) {
    // Left unreaped, so that the group's number is still ours when kill() uses it.
    siginfo_t info{};
    ::waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT);
    if (info.si_pid != 0) return kill();
    if (waited.seconds() >= seconds) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return exit_;
}

Exit Process::kill() {
  if (!exit_) {
    {
      const std::scoped_lock lock(live_groups_mutex);
      ::kill(-pid_, SIGKILL);
      live_groups.erase(pid_);
    }
    int status = 0;
    while (::waitpid(pid_, &status, 0) < 0 && errno == EINTR) continue;
    exit_ =
        WIFSIGNALED(status) ? Exit{.signal = WTERMSIG(status)} : Exit{.code = WEXITSTATUS(status)};
    collector_ = {};
  }
  return *exit_;
}

void Process::pause() const {
  if (exit_) return;
  ::kill(pid_, SIGSTOP);
  siginfo_t info{};
  ::waitid(P_PID, pid_, &info, WSTOPPED | WEXITED | WNOWAIT);
}

void Process::resume() const {
  if (!exit_) ::kill(pid_, SIGCONT);
}

size_t Process::memory_bytes() const {
  std::ifstream statm(fmt::format("/proc/{}/statm", pid_));
  size_t total = 0;
  size_t resident = 0;
  size_t shared = 0;
  statm >> total >> resident >> shared;
  return (resident - shared) * ::sysconf(_SC_PAGESIZE);
}

Completed run_command(const Command& command, double timeout_seconds, size_t output_limit) {
  Process process(command, output_limit);
  const bool timed_out = !process.wait(timeout_seconds);
  const Exit exit = process.kill();
  return {.exit = exit, .timed_out = timed_out, .output = process.output()};
}

}  // namespace hawkeye
