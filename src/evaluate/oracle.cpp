#include "evaluate/oracle.hpp"

#include <csignal>

#include "runner/runner.hpp"
#include "support/assets.hpp"
#include "support/error.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace hawkeye {
namespace {

constexpr const char* kPythonAdvice =
    "hawkeye needs Python 3.10 or later with PyTorch 2. Name one with --python, or run `pip "
    "install torch numpy`.";

}  // namespace

fs::path find_python(const std::string& chosen) {
  std::string name = chosen.empty() ? environment_variable("HAWKEYE_PYTHON").value_or("") : chosen;
  if (name.empty())
    name = find_program((tools_folder() / "python/bin/python").string()).value_or("python3");
  if (const auto found = find_program(name)) return *found;
  throw machine_lacks("the Python '{}' was not found. {}", name, kPythonAdvice);
}

void bind_openmp_threads(Command& command) {
  if (!environment_variable("OMP_PROC_BIND"))
    command.environment.emplace_back("OMP_PROC_BIND=true");
}

void name_target_device(Command& command, bool on_host) {
  command.environment.emplace_back(on_host ? "HAWKEYE_TARGET_DEVICE=cpu"
                                           : "HAWKEYE_TARGET_DEVICE=cuda");
}

Oracle::Oracle(const fs::path& python, int arena, bool on_host)
    : Oracle(python, arena, on_host, socket_pair()) {}

Oracle::Oracle(const fs::path& python, int arena, bool on_host,
               std::pair<Descriptor, Descriptor> sockets)
    : python_(python), channel_(std::move(sockets.first)) {
  Command command{
      .arguments = {python, assets_folder() / "src/oracle/start.py"},
      .descriptors = {{kChannelDescriptor, sockets.second.get()}, {kArenaDescriptor, arena}}};
  name_target_device(command, on_host);
  if (on_host) {
    bind_openmp_threads(command);
    // A kernel's outputs are allocated already, so a baseline's must not cost page faults.
    command.environment.insert(command.environment.end(),
                               {"MALLOC_MMAP_MAX_=0", "MALLOC_TRIM_THRESHOLD_=2000000000"});
  }
  process_.emplace(command);
}

Json Oracle::ask(const std::string& action, Json arguments) {
  if (!answered_ && action != "hello") ask("hello");
  log::debug("oracle: " + action);
  arguments["do"] = action;
  channel_.send(arguments);
  const auto reply = channel_.receive();
  if (!reply) {
    const Exit exit = process_->wait(2).value_or(Exit{.signal = SIGKILL});
    const auto lines = lines_of(trim(process_->output()));
    const std::string last_words = lines.empty() ? exit.describe() : clip(lines.back(), 1000);
    if (!answered_)
      throw machine_lacks("{} cannot load PyTorch ({}). {}", python_.string(), last_words,
                          kPythonAdvice);
    if (exit.signal == SIGKILL) {
      throw machine_lacks(
          "PyTorch's process was killed, most likely for memory. Shrink the op with --set "
          "NAME=VALUE.");
    }
    throw bad_input(
        "the op ended PyTorch's process ({}). Check that the file runs under plain Python. Its "
        "last output: {}",
        exit.describe(), last_words);
  }
  answered_ = true;
  if (reply->contains("error"))
    throw Error(static_cast<ExitCode>(reply->at("exit_code").get<int>()), reply->at("error"));
  return *reply;
}

}  // namespace hawkeye
