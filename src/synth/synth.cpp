#include "synth/synth.hpp"

#include <algorithm>
#include <condition_variable>
#include <fstream>
#include <mutex>

#include "support/error.hpp"
#include "support/log.hpp"
#include "support/parallel.hpp"
#include "support/text.hpp"

namespace hawkeye::synth {
namespace {

constexpr int kJournalVersion = 1;
/// So many drops in a row mean that the terms cannot be met, or that the source has run dry.
constexpr int kDropsToGiveUp = 40;

std::vector<fs::path> excluded_files(const std::vector<fs::path>& places) {
  std::vector<fs::path> files;
  for (const auto& place : places) {
    if (!fs::exists(place))
      throw bad_input("--exclude {}: no such file or folder.", place.string());
    if (!fs::is_directory(place)) {
      files.push_back(place);
      continue;
    }
    const size_t before = files.size();
    for (const auto& entry : fs::recursive_directory_iterator(place)) {
      if (entry.path().extension() == ".py" && contains(read_file(entry), "def get_inputs")) {
        files.push_back(entry);
      }
    }
    if (files.size() == before)
      throw bad_input("--exclude {}: it holds no op file.", place.string());
  }
  return files;
}

/// Tasks are tried in parallel, but numbered and compared in the order of their proposal, so the
/// number of jobs does not change which ones are kept.
class Synthesis {
 public:
  Synthesis(const Order& order, Proposer& proposer) : order_(order), proposer_(proposer) {}

  /// A held-out op that cannot be read might leak into the tasks, so it is an error.
  void exclude(const fs::path& file, Worker& worker) {
    const std::string key = graph_key(worker.inspect({.path = fs::absolute(file)}).operators);
    const std::scoped_lock lock(mutex_);
    taken_[key] = {.filter = "excluded", .reason = "the operators of " + file.string()};
  }

  void work(const std::shared_ptr<Worker>& worker) {
    try {
      while (const auto task = claim()) settle(*task, decide(*task, worker));
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      failed_ = true;
      turn_changed_.notify_all();
      throw;
    }
  }

  Harvest harvest() {
    std::ranges::sort(harvest_.tasks);
    for (const char* filter : kFilters) harvest_.dropped.try_emplace(filter, 0);
    return harvest_;
  }

 private:
  struct Task : Proposal {
    int number = 0;

    std::string file() const { return fmt::format("{:05}_{}.py", number, graph->name()); }
  };

  std::optional<Task> claim() {
    const std::scoped_lock proposing(proposer_mutex_);
    {
      const std::scoped_lock lock(mutex_);
      const bool enough = std::ssize(harvest_.tasks) + in_flight_ >= order_.count;
      if (failed_ || enough || drops_in_a_row_ >= kDropsToGiveUp) return std::nullopt;
      ++in_flight_;
    }
    return Task{proposer_.next(), ++harvest_.proposed};
  }

  Fate decide(const Task& task, const std::shared_ptr<Worker>& worker) {
    Fate fate{.filter = "invalid", .reason = task.fault};
    std::optional<std::string> key;
    const TemporaryFolder scratch;
    if (task.graph) {
      const fs::path file = scratch.path() / task.file();
      const int64_t batch = first_batch(*task.graph, order_.terms, worker->machine());
      write_file(file, task.graph->render(batch, order_.terms.dtype));
      try {
        key = graph_key(worker->inspect({.path = file}).operators);
        fate = {.batch = batch};
      } catch (const Error& error) {
        if (error.code() != ExitCode::kBadInput) throw;
        fate = {.filter = "eager", .reason = error.what()};
      }
    }
    if (auto earlier = take_key(task, key)) return *earlier;
    if (!fate.filter.empty() || !order_.run) return fate;
    return try_task(*task.graph, order_.terms, worker, scratch.path() / task.file());
  }

  /// Waits for the task's turn. Its fate, if another op has the key already.
  std::optional<Fate> take_key(const Task& task, const std::optional<std::string>& key) {
    std::unique_lock lock(mutex_);
    turn_changed_.wait(lock, [&] { return failed_ || next_turn_ == task.number; });
    ++next_turn_;
    turn_changed_.notify_all();
    if (!key) return std::nullopt;
    const auto [entry, fresh] = taken_.try_emplace(
        *key, Fate{.filter = "duplicate", .reason = "the operators of " + task.file()});
    return fresh ? std::nullopt : std::optional(entry->second);
  }

  void settle(const Task& task, const Fate& fate) {
    const std::scoped_lock lock(mutex_);
    --in_flight_;
    if (failed_) return;
    fs::create_directories(order_.out);
    Json line = {{"version", kJournalVersion},
                 {"number", task.number},
                 {"graph", task.graph ? task.graph->to_json() : Json()},
                 {"baseline_us", fate.baseline_us}};
    if (fate.filter.empty()) {
      const fs::path file = order_.out / task.file();
      write_file(file, task.graph->render(fate.batch, order_.terms.dtype));
      harvest_.tasks.push_back(file);
      drops_in_a_row_ = 0;
      line["file"] = task.file();
    } else {
      ++harvest_.dropped[fate.filter];
      ++drops_in_a_row_;
      line["dropped"] = fate.filter;
      line["reason"] = fate.reason;
    }
    const fs::path journal = order_.out / "synth.jsonl";
    if (!(std::ofstream(journal, std::ios::app) << to_text(line) << '\n' << std::flush)) {
      throw machine_lacks("cannot write {}. Free some disk space.", journal.string());
    }
    log::info(fmt::format("{}/{}  {}: {}", harvest_.tasks.size(), order_.count,
                          task.graph ? task.graph->name() : "no chain",
                          fate.filter.empty() ? "kept" : "dropped, " + fate.filter));
  }

  const Order& order_;
  Proposer& proposer_;
  std::mutex proposer_mutex_, mutex_;
  std::condition_variable turn_changed_;
  std::map<std::string, Fate> taken_;  ///< By graph key: the fate of a later task with that key.
  Harvest harvest_;
  int next_turn_ = 1;
  int in_flight_ = 0;
  int drops_in_a_row_ = 0;
  bool failed_ = false;
};

}  // namespace

Harvest synthesize(const Order& order, Proposer& proposer, const WorkerOptions& machine) {
  if (order.terms.min_ms >= order.terms.max_ms) throw bad_input("--min-ms must be below --max-ms.");
  if (fs::exists(order.out) && !(fs::is_directory(order.out) && fs::is_empty(order.out))) {
    throw bad_input(
        "{} already holds something. Choose a new folder, and --exclude this one to get only new "
        "tasks.",
        order.out.string());
  }
  const auto excluded = excluded_files(order.exclude);
  const int jobs = std::min(order.jobs, order.count);
  std::vector<std::shared_ptr<Worker>> workers(jobs);
  Synthesis synthesis(order, proposer);
  parallel_for(jobs, jobs, [&](size_t job) {
    workers[job] = std::make_shared<Worker>(machine);
    for (size_t i = job; i < excluded.size(); i += jobs) {
      synthesis.exclude(excluded[i], *workers[job]);
    }
  });
  parallel_for(jobs, jobs, [&](size_t job) {
    // Released as soon as it is done, with its share of the device's memory.
    const auto worker = std::move(workers[job]);
    synthesis.work(worker);
  });
  return synthesis.harvest();
}

}  // namespace hawkeye::synth
