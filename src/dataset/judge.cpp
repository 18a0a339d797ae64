#include "dataset/judge.hpp"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>

#include "evaluate/op_files.hpp"
#include "generate/generate.hpp"
#include "model/wire.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/parallel.hpp"
#include "support/text.hpp"

namespace hawkeye {
namespace {

constexpr int kJudgeProtocol = 1;

/// The ops used last. Opening one costs seconds, and its baselines a compile.
class OpenOps {
 public:
  OpenOps(std::shared_ptr<Worker> worker, size_t capacity)
      : worker_(std::move(worker)), capacity_(capacity) {}

  /// Waits while every place is in use, so that a batch of many ops cannot fill the device.
  void use(const OpRequest& request, const std::function<void(Evaluator&)>& work) {
    while (!try_to_use(request, work)) continue;
  }

 private:
  struct Entry {
    std::string key;
    int users = 0;
    std::mutex opening;
    std::optional<Evaluator> evaluator;
  };

  /// False if the op was open, and one of its sources has changed since.
  bool try_to_use(const OpRequest& request, const std::function<void(Evaluator&)>& work) {
    // With the file's text in the key, an edited op is loaded again.
    Entry& entry = acquire(to_text(request) + sha256(read_file(request.path)));
    const auto release = [this](Entry* used) {
      const std::scoped_lock lock(mutex_);
      --used->users;
      released_.notify_all();
    };
    const std::unique_ptr<Entry, decltype(release)> lease(&entry, release);
    {
      const std::scoped_lock opening(entry.opening);
      if (!entry.evaluator) {
        entry.evaluator.emplace(worker_, request);
      } else if (!compare_sources(request.path, entry.evaluator->op().sources).none()) {
        const std::scoped_lock lock(mutex_);
        entry.key.clear();
        return false;
      }
    }
    work(*entry.evaluator);
    return true;
  }

  Entry& acquire(const std::string& key) {
    std::unique_lock lock(mutex_);
    while (true) {
      if (const auto found = std::ranges::find(entries_, key, &Entry::key);
          found != entries_.end()) {
        entries_.splice(entries_.end(), entries_, found);
        break;
      }
      if (entries_.size() < capacity_) {
        entries_.emplace_back().key = key;
        break;
      }
      if (const auto idle = std::ranges::find(entries_, 0, &Entry::users); idle != entries_.end()) {
        entries_.erase(idle);
      } else {
        released_.wait(lock);
      }
    }
    ++entries_.back().users;
    return entries_.back();
  }

  std::shared_ptr<Worker> worker_;
  size_t capacity_;
  std::mutex mutex_;
  std::condition_variable released_;
  std::list<Entry> entries_;  ///< The longest unused first.
};

/// Reads ahead without limit, so that a client may write a whole batch before it reads an answer.
class LineQueue {
 public:
  void fill(std::istream& input) {
    for (std::string line; std::getline(input, line);) {
      if (trim(line).empty()) continue;
      const std::scoped_lock lock(mutex_);
      lines_.push_back(std::move(line));
      changed_.notify_one();
    }
    const std::scoped_lock lock(mutex_);
    ended_ = true;
    changed_.notify_all();
  }

  std::optional<std::string> take() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return ended_ || !lines_.empty(); });
    if (lines_.empty()) return std::nullopt;
    std::string line = std::move(lines_.front());
    lines_.pop_front();
    return line;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::string> lines_;
  bool ended_ = false;
};

void check_request(const wire::Value& request) {
  for (const auto& [name, value] : request.items()) {
    const bool valid = name == "id" || ((name == "op" || name == "source") && value.is_string()) ||
                       (name == "counters" && value.is_boolean());
    if (!valid) {
      throw bad_input(
          "`{}` is unknown or of the wrong type. A request has `id`, the strings `op` and "
          "`source`, "
          "and the boolean `counters`.",
          clip(name, 80));
    }
  }
  if (!request.contains("op")) throw bad_input("a request needs `op`, the path of an op file.");
}

Json answer_request(const std::string& line, Worker& worker, OpenOps& ops, OpRequest op) {
  Json answer = {{"id", nullptr}};
  try {
    const auto request = wire::arguments(line);
    if (!request) throw bad_input("a request must be one JSON object on one line.");
    answer["id"] = Json(wire::field(*request, "id"));
    check_request(*request);
    name_op(op, fs::absolute(wire::text(*request, "op")));
    if (!request->contains("source")) {
      const OpInfo info = worker.inspect(op);
      answer["op"] = info;
      answer["generated"] = generate_kernel(info, worker.machine().architecture);
      return answer;
    }
    const Candidate candidate{.source = wire::text(*request, "source"),
                              .profile = wire::field(*request, "counters") == true};
    ops.use(op, [&](Evaluator& evaluator) { answer["verdict"] = evaluator.evaluate(candidate); });
  } catch (const Error& error) {
    answer["error"] = error.what();
    answer["exit_code"] = static_cast<int>(error.code());
  } catch (const std::exception& error) {
    answer["error"] = error.what();
    answer["exit_code"] = static_cast<int>(ExitCode::kMachineLacks);
  }
  return answer;
}

}  // namespace

void serve_verdicts(const std::shared_ptr<Worker>& worker, const JudgeOptions& options,
                    std::istream& input, int output) {
  std::mutex output_mutex;
  std::atomic<bool> client_left = false;
  const auto send = [&](const Json& message) {
    const std::scoped_lock lock(output_mutex);
    if (!write_all(output, to_text(message) + '\n')) client_left = true;
  };
  const Machine& machine = worker->machine();
  send({{"protocol", kJudgeProtocol},
        {"arch", machine.architecture.name},
        {"device", machine.device ? Json(machine.device->name) : Json()}});

  OpenOps ops(worker, options.open_ops);
  LineQueue requests;
  const int threads = 1 + (options.jobs > 0 ? options.jobs : machine.cores + 2);
  parallel_for(threads, threads, [&](size_t thread) {
    if (thread == 0) {
      requests.fill(input);
      return;
    }
    while (const auto line = requests.take()) {
      if (!client_left) send(answer_request(*line, *worker, ops, options.terms));
    }
  });
}

}  // namespace hawkeye
