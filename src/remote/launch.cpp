#include "remote/launch.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <csignal>

#include "support/error.hpp"
#include "support/log.hpp"
#include "support/parallel.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace hawkeye {
namespace {

using Words = std::vector<std::string>;

constexpr double kCopySeconds = 600;
constexpr int kSshFailed = 255;

/// Runs a POSIX script there, whatever the login shell is.
Words ssh_command(const Place& place, const std::string& script) {
  // ssh keeps the first value that it gets, so the user's options come before ours.
  Words command = {"ssh"};
  command.insert(command.end(), place.options.begin(), place.options.end());
  command.insert(command.end(),
                 {"-T", "-a", "-oBatchMode=yes", "-oConnectTimeout=20", "-oServerAliveInterval=15",
                  "-oServerAliveCountMax=4", "--", place.host, "sh -c " + quote_word(script)});
  return command;
}

/// Puts this program in the host's cache, unless it is there. Returns its path, for a script.
std::string copy_program(const Place& place) {
  static const std::string version = sha256(read_file("/proc/self/exe")).substr(0, 16);
  const std::string folder = R"("${XDG_CACHE_HOME:-$HOME/.cache}"/hawkeye/programs/)" + version;
  std::string program = folder + "/hawkeye";
  auto done = run_command({ssh_command(place, "test -x " + program)}, kCopySeconds);
  if (!done.ok() && !done.timed_out && done.exit.code != kSshFailed) {
    log::info(fmt::format("copying hawkeye to {}", place.host));
    const Descriptor ours(::open("/proc/self/exe", O_RDONLY | O_CLOEXEC));
    // The size is checked because a broken connection looks like the end of the file.
    const std::string script = fmt::format(
        "mkdir -p {0} && cat >{1}.$$ && test $(wc -c <{1}.$$) = {2} && chmod +x {1}.$$ && mv "
        "{1}.$$ {1}",
        folder, program, fs::file_size("/proc/self/exe"));
    done = run_command(
        {.arguments = ssh_command(place, script), .descriptors = {{STDIN_FILENO, ours.get()}}},
        kCopySeconds);
  }
  if (!done.ok()) {
    throw machine_lacks(
        "{}\nCheck that `ssh {}` logs in without a question.",
        done.timed_out ? "ssh did not answer in time." : clip(trim(done.output), 2000), place.host);
  }
  return program;
}

Words worker_command(const Place& place) {
  if (place.kind == Place::Kind::kLocal) return {};
  const char* launcher = place.kind == Place::Kind::kSsh ? "ssh" : "srun";
  if (!find_program(launcher))
    throw machine_lacks("{} is not on PATH. Install it, or leave out --on.", launcher);
  if (place.kind == Place::Kind::kSsh) {
    const std::string program =
        place.program.empty() ? copy_program(place) : quote_word(place.program);
    return ssh_command(place, "exec " + program + " worker");
  }
  // srun keeps the last value that it gets. A worker is one task, whatever the options say.
  Words command = {executable_path(), "tether", "srun", "--job-name=hawkeye"};
  command.insert(command.end(), place.options.begin(), place.options.end());
  command.insert(command.end(), {"--nodes=1", "--ntasks=1", executable_path(), "worker"});
  log::info("waiting for Slurm to allocate a worker");
  return command;
}

}  // namespace

std::shared_ptr<Worker> start_worker(const Place& place, WorkerOptions options) {
  options.device = place.device;
  try {
    options.command = worker_command(place);
    return std::make_shared<Worker>(std::move(options));
  } catch (const Error& error) {
    if (place.kind == Place::Kind::kLocal) throw;
    throw Error(error.code(), fmt::format("{}: {}", place.name, error.what()));
  }
}

std::vector<std::shared_ptr<Worker>> start_workers(const std::vector<Place>& places,
                                                   const WorkerOptions& options) {
  std::vector<std::shared_ptr<Worker>> workers(places.size());
  parallel_for(places.size(), std::ssize(places),
               [&](size_t i) { workers[i] = start_worker(places[i], options); });
  const std::string& first = workers.front()->machine().architecture.name;
  for (size_t i = 1; i < workers.size(); ++i) {
    const std::string& other = workers[i]->machine().architecture.name;
    if (other == first) continue;
    throw machine_lacks(
        "{} has {} but {} has {}, and a run is for one architecture. Choose places of one kind, or "
        "use `hawkeye suite`.",
        places.front().name, first, places[i].name, other);
  }
  return workers;
}

void run_tethered(const std::vector<std::string>& command) {
  constexpr double kGraceSeconds = 2;
  Process process({.arguments = command,
                   .descriptors = {{STDIN_FILENO, STDIN_FILENO},
                                   {STDOUT_FILENO, STDOUT_FILENO},
                                   {STDERR_FILENO, STDERR_FILENO}}});
  pollfd input{.fd = STDIN_FILENO, .events = POLLRDHUP};
  while (!process.wait(0) && ::poll(&input, 1, 200) <= 0) continue;
  if (!process.wait(kGraceSeconds)) {
    ::kill(process.id(), SIGTERM);  // srun gives its allocation back on this, but not on SIGKILL.
    process.wait(3 * kGraceSeconds);
  }
  const Exit exit = process.kill();
  ::_exit(exit.signal != 0 ? 128 + exit.signal : exit.code);
}

}  // namespace hawkeye
