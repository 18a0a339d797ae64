// The driver's end of the worker protocol.
#include <unistd.h>

#include <future>
#include <thread>

#include "evaluate/evaluator.hpp"
#include "evaluate/parcel.hpp"
#include "evaluate/worker_server.hpp"
#include "support/channel.hpp"
#include "support/error.hpp"
#include "support/log.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace hawkeye {

constexpr int kWorkerRestarts = 2;

/// One worker process, and the requests that wait for it.
class WorkerProcess {
 public:
  explicit WorkerProcess(const std::vector<std::string>& arguments)
      : WorkerProcess(arguments, socket_pair()) {}
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;

  ~WorkerProcess() {
    // The end of its input tells it to clean up.
    channel_.finish_sending();
    process_->wait(10);
    process_->kill();
  }

  /// The reply; none if the worker was lost.
  std::optional<Json> exchange(Json message, const Progress& progress) {
    std::future<std::optional<Json>> reply;
    {
      const std::scoped_lock lock(mutex_);
      if (lost_) return std::nullopt;
      message["id"] = ++last_id_;
      Waiting& waiting = waiting_[last_id_];
      waiting.progress = progress;
      reply = waiting.reply.get_future();
    }
    channel_.send(message);
    return reply.get();
  }

  /// How it ended, in its own or its launcher's words.
  std::string last_words() {
    const std::scoped_lock lock(mutex_);
    process_->wait(2);
    const Exit exit = process_->kill();
    const std::string output = clip(trim(process_->output()), 2000);
    return output.empty() ? exit.describe() : output;
  }

 private:
  struct Waiting {
    Progress progress;
    std::promise<std::optional<Json>> reply;
  };

  WorkerProcess(const std::vector<std::string>& arguments,
                std::pair<Descriptor, Descriptor> sockets)
      : channel_(std::move(sockets.first)) {
    Command command{.arguments = arguments,
                    .descriptors = {{STDIN_FILENO, sockets.second.get()},
                                    {STDOUT_FILENO, sockets.second.get()}}};
    if (environment_variable("HAWKEYE_LOG") == "debug")
      command.descriptors[STDERR_FILENO] = STDERR_FILENO;
    process_.emplace(command);
    reader_ = std::jthread([this](const std::stop_token& stop) { read_replies(stop); });
  }

  void read_replies(const std::stop_token& stop) {
    while (!channel_.closed() && !stop.stop_requested()) {
      const auto message = channel_.receive(0.5);
      const std::scoped_lock lock(mutex_);
      const auto waiting = message ? waiting_.find(message->value("id", 0)) : waiting_.end();
      if (waiting == waiting_.end()) continue;
      if (!message->contains("stage")) {
        waiting->second.reply.set_value(message);
        waiting_.erase(waiting);
      } else if (waiting->second.progress) {
        waiting->second.progress(message->at("stage"));
      }
    }
    const std::scoped_lock lock(mutex_);
    lost_ = true;
    for (auto& [id, waiting] : waiting_) waiting.reply.set_value(std::nullopt);
    waiting_.clear();
  }

  Channel channel_;
  std::optional<Process> process_;
  std::mutex mutex_;
  std::map<int, Waiting> waiting_;
  int last_id_ = 0;
  bool lost_ = false;
  std::jthread reader_;
};

namespace {

Json result_of(const Json& reply) {
  if (reply.contains("error"))
    throw Error(static_cast<ExitCode>(reply.at("exit_code").get<int>()), reply.at("error"));
  return reply.at("result");
}

}  // namespace

class Worker::Connection {
 public:
  explicit Connection(WorkerOptions options)
      : options_(std::move(options)), elsewhere_(!options_.command.empty()) {
    if (options_.command.empty()) options_.command = {executable_path(), "worker"};
    machine_ = start().get<Machine>();
    options_.arch = machine_.architecture.name;
  }

  const Machine& machine() const { return machine_; }

  Json request(Json message, const Progress& progress) {
    const auto parcel = elsewhere_ && message.contains("op") ? parcel_for(message) : nullptr;
    if (!parcel) return deliver(message, progress);
    parcel->label(message);
    Json result = deliver(message, progress);
    if (!result.contains("lacks_files")) return result;
    parcel->enclose(message);
    return deliver(message, progress);
  }

 private:
  // Every request names all that it needs, so a new worker can take it as it is.
  Json deliver(const Json& message, const Progress& progress) {
    std::shared_ptr<WorkerProcess> process = replace_if(nullptr);
    for (int restarts = 0;; ++restarts) {
      if (const auto reply = process->exchange(message, progress)) return result_of(*reply);
      if (message.at("do") == "close") return {};
      if (restarts == kWorkerRestarts)
        throw machine_lacks("the worker was lost {} times in a row: {}", restarts + 1,
                            process->last_words());
      process = replace_if(process);
    }
  }

  /// What the op reads when it runs on this machine; nothing if it cannot.
  std::optional<std::vector<std::string>> watch_here(const Json& op) {
    if (lacks_pytorch_) return std::nullopt;
    Json against = Json::array();
    for (const Json& file : op.value("baseline_files", Json::object())) against.push_back(file);
    try {
      if (!watcher_) {
        watcher_ = std::make_unique<Worker>(
            WorkerOptions{.architectures = options_.architectures,
                          .arch = "cpu",
                          .python = find_program(options_.python) ? options_.python : ""});
      }
      return watcher_
          ->request({{"do", "files"}, {"op", op.value("request", op)}, {"against", against}})
          .at("files")
          .get<std::optional<std::vector<std::string>>>();
    } catch (const Error& error) {
      log::debug(error.what());
      lacks_pytorch_ = error.code() == ExitCode::kMachineLacks;
      return std::nullopt;
    }
  }

  /// An open op keeps the files that it was opened with, whatever is edited meanwhile.
  std::shared_ptr<const Parcel> parcel_for(Json& message) {
    anchor_op_paths(message);
    const std::string key = message["op"].value("key", "");
    const std::scoped_lock lock(parcels_mutex_);
    if (message.at("do") == "close") {
      parcels_.erase(key);
      return nullptr;
    }
    if (parcels_.contains(key)) return parcels_.at(key);
    auto parcel = std::make_shared<const Parcel>(message, watch_here(message["op"]));
    if (!key.empty()) parcels_[key] = parcel;
    return parcel;
  }

  /// Times from two kinds of card do not compare, and a scheduler may hand out another.
  void require_same_card(const Machine& found) const {
    if (!machine_.device || (found.device && found.device->name == machine_.device->name)) return;
    throw machine_lacks(
        "the lost worker had a {}, and its replacement has {}. Ask for one kind of card.",
        machine_.device->name, found.device ? "a " + found.device->name : "none");
  }

  Json start() {
    const auto started = std::make_shared<WorkerProcess>(options_.command);
    const auto reply = started->exchange({{"do", "start"},
                                          {"protocol", kWorkerProtocol},
                                          {"architectures", options_.architectures},
                                          {"arch", options_.arch},
                                          {"python", options_.python},
                                          {"device", options_.device}},
                                         {});
    if (!reply) throw machine_lacks("the worker did not start: {}", started->last_words());
    Json machine = result_of(*reply);
    require_same_card(machine);
    process_ = started;
    return machine;
  }

  /// The current process, which is a new one if it was `lost`.
  std::shared_ptr<WorkerProcess> replace_if(const std::shared_ptr<WorkerProcess>& lost) {
    const std::scoped_lock lock(mutex_);
    if (process_ == lost) {
      log::warning(fmt::format("the worker was lost ({}); starting another.", lost->last_words()));
      start();
    }
    return process_;
  }

  WorkerOptions options_;
  bool elsewhere_;
  std::mutex parcels_mutex_;  // Guards the next three.
  std::map<std::string, std::shared_ptr<const Parcel>> parcels_;
  std::unique_ptr<Worker> watcher_;
  bool lacks_pytorch_ = false;
  Machine machine_;
  std::mutex mutex_;
  std::shared_ptr<WorkerProcess> process_;
};

Worker::Worker(WorkerOptions options)
    : connection_(std::make_unique<Connection>(std::move(options))) {}

Worker::~Worker() = default;

const Machine& Worker::machine() const { return connection_->machine(); }

Json Worker::request(const Json& message, const Progress& progress) {
  return connection_->request(message, progress);
}

OpInfo Worker::inspect(const OpRequest& op) { return request({{"do", "inspect"}, {"op", op}}); }

Verdict Worker::compile(const Candidate& candidate) {
  return request({{"do", "compile"}, {"candidate", candidate}});
}

}  // namespace hawkeye
