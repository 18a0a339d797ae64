#include "evaluate/examination.hpp"

#include <algorithm>
#include <list>

#include "evaluate/emulation.hpp"
#include "evaluate/summary.hpp"
#include "evaluate/sustained_timing.hpp"
#include "evaluate/timing.hpp"
#include "support/error.hpp"
#include "support/stopwatch.hpp"
#include "support/text.hpp"

namespace hawkeye {
namespace {

constexpr double kMemoryCheckSeconds = 30;
// No cache is this much faster than the memory behind it.
constexpr double kImpossibleBandwidthMultiple = 30;
constexpr double kClearlySlower = 1.1;
// Of calls on the emulator, after which the rest of the cases are left out.
constexpr double kEmulatedSeconds = 6;

void add_unique(std::vector<std::string>& list, const std::vector<std::string>& more) {
  for (const auto& item : more) {
    if (std::ranges::count(list, item) == 0) list.push_back(item);
  }
}

/// The part of the memory checker's output that reports a bad access; empty if there is none.
std::string memory_report(const std::string& output) {
  std::vector<std::string> report;
  for (const auto& line : lines_of(output)) {
    const std::string text = line.starts_with("=========") ? trim(line.substr(9)) : "";
    const bool opens = text.starts_with("Invalid ") || text.starts_with("Illegal ") ||
                       text.starts_with("Misaligned ") || text.starts_with("Out-of-range ");
    if (!report.empty() && (text.empty() || opens)) break;
    if (opens || !report.empty()) report.push_back(text);
  }
  return clip(join(report, "\n  "), 2000);
}

class Examination {
 public:
  Examination(WorkerState& worker, const OpHandle& op, const Candidate& candidate,
              const Progress& progress, Verdict& verdict)
      : worker_(worker),
        op_(op),
        candidate_(candidate),
        progress_(progress),
        verdict_(verdict),
        turn_(worker, op, progress),
        session_(turn_.session()) {}

  void run(const std::vector<Entrant>& entrants) {
    RunnerProcess& runner = *entrants.front().runner;
    try {
      take_stages(entrants);
    } catch (...) {
      // No kernel may outlive the turn.
      for (const auto& entrant : entrants) entrant.runner->finish();
      throw;
    }
    for (const auto& entrant : entrants) entrant.runner->finish();
    verdict_.kernel_output = runner.process().output();
    verdict_.status = runner.failure() ? runner.failure()->status : Status::kCorrect;
    verdict_.reason = runner.failure() ? runner.failure()->reason
                                       : fmt::format("passed all {} calls.", verdict_.calls);
    if (verdict_.status == Status::kCrash && op_.request.backward)
      verdict_.reason += "\nIn hawkeye_backward, tensors that hawkeye_saves leaves out are null.";
    if (op_.request.emulate) {
      conclude_emulation(verdict_, turn_.op());
    } else if (verdict_.status == Status::kCrash ||
               (verdict_.correct() && candidate_.effort == Effort::kFinal)) {
      if (candidate_.effort != Effort::kScreen)
        stage("memcheck", [&] { return check_memory(entrants.front().build); });
    }
    session_.ask("end");
    if (verdict_.correct()) {
      summarize_shapes(verdict_);
      summarize_launches(verdict_);
      verdict_.precision = describe_precision(verdict_.accuracy);
      verdict_.roofline = achieved(floor_at(0), verdict_.shapes.front().time_us);
    } else if (verdict_.emulated()) {
      summarize_launches(verdict_);
    } else {
      verdict_.shapes.clear();
      verdict_.checks_version = 0;
    }
  }

 private:
  template <typename Work>
  bool stage(const char* name, Work work) {
    progress_(name);
    const Stopwatch elapsed;
    const bool passed = work();
    verdict_.stage_seconds[name] += elapsed.seconds();
    return passed;
  }

  Roofline floor_at(size_t shape) const {
    return floor_of(turn_.op().shapes[shape], turn_.peaks(), op_.request.allow_tf32);
  }

  void take_stages(const std::vector<Entrant>& entrants) {
    const bool passed =
        stage("load", [&] { return load(entrants); }) &&
        stage("verify", [&] { return verify(); }) && time() &&
        stage("further cases", [&] { return verify_further(*entrants.front().runner); }) &&
        trials_.front().conclude(libraries_of(op_.request));
    if (passed && !counters_for(worker_.machine(), op_.request, candidate_).empty())
      stage("profile", [&] { return profile(entrants.front().build); });
    if (passed && !op_.request.emulate) {
      if (candidate_.probe == Probe::kWaits) read_waits(entrants.front());
      add_unique(verdict_.warnings, worker_.disturbances());
      if (candidate_.sustained) stage("sustain", [&] { return sustain(); });
    }
    verdict_.calls = trials_.front().calls();
    verdict_.accuracy = trials_.front().accuracy();
    verdict_.workspace_bytes = trials_.front().workspace_bytes();
    verdict_.saved_bytes = trials_.front().saved_bytes();
    plan_.at("saved_bytes").get_to(verdict_.pytorch_saved_bytes);
    for (const auto& [name, rival] : rivals_) {
      if (const auto& failure = rival->failure())
        throw bad_input("the kernel {} cannot serve as a baseline: {}: {}", name,
                        to_string(failure->status), failure->reason);
    }
  }

  void attach(Trial& trial) {
    if (trial.attach(plan_.at("arena"))) return;
    plan_ = session_.ask("begin", {{"ipc_refused", true}});
    trial.attach(plan_.at("arena"));
  }

  bool load(const std::vector<Entrant>& entrants) {
    plan_ = session_.ask("begin");
    bool loaded = true;
    for (const auto& entrant : entrants) {
      Trial& trial = trials_.emplace_back(session_, *entrant.runner, worker_.on_host());
      if (trials_.size() > 1) rivals_[entrant.name] = &trial;
      attach(trial);
      loaded = trial.load(entrant.build.runnable) && loaded;
    }
    return loaded;
  }

  /// Each shape twice, for the emulator's two ways of timing copies. Then the first's other cases.
  bool verify_emulated(const std::vector<int>& counts) {
    const auto& ragged = turn_.op().ragged_shapes;
    for (size_t shape = 0; shape < counts.size(); ++shape) {
      const size_t from_end = counts.size() - shape;
      for (const int check : {0, 1 % counts[shape]}) {
        const Json chosen = session_.ask("choose", {{"shape", shape}, {"check", check}});
        if (call_on(chosen, from_end <= ragged.size() ? &Trial::offer : &Trial::call)) continue;
        if (trials_.front().failure()) return false;
        verdict_.warnings.push_back(
            fmt::format("The kernel declined {}, so that tail is unchecked.",
                        ragged.at(ragged.size() - from_end).set));
        break;
      }
    }
    for (int check = 2; check < counts.front() && has_time_for_more(); ++check) {
      if (!call_on(session_.ask("choose", {{"shape", 0}, {"check", check}}))) return false;
    }
    return true;
  }

  bool has_time_for_more() {
    if (!op_.request.emulate || called_seconds_ < kEmulatedSeconds) return true;
    add_unique(verdict_.warnings,
               {"The kernel is slow to emulate, so it met only the first cases."});
    return false;
  }

  bool verify() {
    const bool screening = candidate_.effort == Effort::kScreen;
    const auto counts = plan_.at("checks").get<std::vector<int>>();
    if (op_.request.emulate) return verify_emulated(counts);
    for (size_t shape = 0; shape < counts.size(); ++shape) {
      for (int check = 0; check < (screening ? 1 : counts[shape]); ++check) {
        if (!call_on(session_.ask("choose", {{"shape", shape}, {"check", check}}))) return false;
      }
    }
    return true;
  }

  bool may_become_best() const {
    if (candidate_.effort == Effort::kScreen) return false;
    if (op_.request.emulate) return true;
    Verdict timed{.shapes = verdict_.shapes};
    summarize_shapes(timed);
    return !candidate_.best_us ||
           timed.time_interval_us.value_or(Interval{}).low < kClearlySlower * *candidate_.best_us;
  }

  /// The long tail: patterns of values, other addresses, thread counts and sizes.
  bool verify_further(RunnerProcess& runner) {
    if (!may_become_best()) return true;
    for (int number = 0;; ++number) {
      if (!has_time_for_more()) return true;
      const Json chosen = session_.ask("choose_further", {{"number", number}});
      if (chosen.contains("done")) break;
      if (chosen.value("renews_time", false)) runner.renew_time();
      if (!call_on(chosen)) return false;
    }
    const Json coverage = session_.ask("coverage");
    coverage.at("dropped_cases").get_to(verdict_.dropped_cases);
    coverage.at("unvaried").get_to(verdict_.unvaried);
    coverage.at("mutants").get_to(verdict_.mutants);
    coverage.at("blind_spots").get_to(verdict_.blind_spots);
    coverage.at("deterministic").get_to(verdict_.deterministic);
    coverage.at("equal_gradients").get_to(verdict_.equal_gradients);
    verdict_.checks_version = kChecksVersion;
    return true;
  }

  /// A case without a label was dropped.
  bool call_on(const Json& chosen, decltype(&Trial::call) call = &Trial::call) {
    const std::string label = chosen.value("label", "");
    if (label.empty()) return true;
    const auto time = (trials_.front().*call)(label);
    if (!time || !trials_.front().infer(label)) return false;
    called_seconds_ += time->host_us / 1e6;
    add_unique(verdict_.checks, {chosen.value("listed_as", label)});
    return true;
  }

  bool time() {
    if (op_.request.emulate) return true;
    for (size_t shape = 0; shape < turn_.op().shapes.size(); ++shape) {
      Race race{.session = session_,
                .shape = static_cast<int>(shape),
                .effort = candidate_.effort,
                .on_host = worker_.on_host(),
                .candidate = &trials_.front(),
                .rivals = rivals_};
      if (candidate_.effort != Effort::kScreen) {
        stage("baselines", [&] {
          const Json ready = turn_.prepare_baselines(shape);
          add_unique(verdict_.warnings, ready.at("warnings"));
          ready.at("names").get_to(race.baselines);
          return true;
        });
      }
      if (!stage("time", [&] { return time_shape(race); })) return false;
    }
    return true;
  }

  bool time_shape(const Race& race) {
    std::vector<std::string> warnings;
    auto timing = time_race(race, warnings);
    add_unique(verdict_.warnings, warnings);
    if (!timing) return false;
    if (race.shape == 0) verdict_.clock_mhz = worker_.target().clock_mhz(*worker_.machine().device);
    const Signature& signature = turn_.op().shapes[race.shape];
    timing->set = signature.set;
    verdict_.shapes.push_back(*timing);

    // Inputs may be read only in part, as by a look-up, but all of the outputs must be written.
    const double write_us = plan_.at("output_bytes").at(race.shape).get<double>() /
                            turn_.peaks().terabytes_per_second / 1e6;
    if (timing->time_us * kImpossibleBandwidthMultiple < write_us) {
      race.candidate->fail(
          Status::kWrong,
          fmt::format(
              "the timer cannot be trusted: it reports {}, and writing the outputs alone takes {}.",
              format_microseconds(timing->time_us), format_microseconds(write_us)));
    }
    return !race.candidate->failure();
  }

  bool sustain() {
    time_sustained(
        {.session = session_,
         .on_host = worker_.on_host(),
         .candidate = &trials_.front(),
         .rivals = rivals_},
        [&] { return worker_.target().clock_mhz(*worker_.machine().device); }, verdict_);
    return true;
  }

  bool profile(const Build& build) {
    verdict_.counters_note = op_.request.emulate ? "" : worker_.counters_note();
    if (!verdict_.counters_note.empty()) return false;
    const auto counters = counters_for(worker_.machine(), op_.request, candidate_);
    if (const auto passes = worker_.target().profiler_passes(counters);
        !passes.empty() && !op_.request.emulate) {
      return profile_from_outside(build, counters, passes);
    }
    session_.ask("choose", {{"shape", 0}, {"check", 0}});
    Trial& trial = trials_.front();
    const auto profiled = trial.profile();
    if (!profiled) {
      // The profiler's replays are not the kernel's contract: it stays as it was verified.
      verdict_.counters_note = "the profiler failed: " + trial.forgive();
      return false;
    }
    verdict_.counters_note = profiled->value("note", "");
    keep_launches(profiled->value("launches", Json::array()));
    return true;
  }

  /// With a new runner for each pass. The passes before a failed one still count.
  bool profile_from_outside(const Build& build, const std::vector<std::string>& counters,
                            const std::vector<std::vector<std::string>>& passes) {
    Json launches = Json::array();
    for (const auto& pass : passes) {
      const auto runner = worker_.start_runner(
          {.counters = counters, .profiler = pass, .timeout_seconds = op_.request.timeout_seconds});
      try {
        Trial trial(session_, *runner, worker_.on_host());
        plan_ = session_.ask("begin");
        attach(trial);
        session_.ask("choose", {{"shape", 0}, {"check", 0}});
        if (trial.load(build.library)) trial.profile();
        runner->finish();
        if (const auto& failure = runner->failure()) throw std::runtime_error(failure->reason);
        worker_.target().read_profiler_pass(runner->folder(), launches);
      } catch (const std::runtime_error& error) {
        verdict_.counters_note = clip(
            fmt::format("the profiler failed: {}\n{}", error.what(), runner->process().output()),
            2000);
        break;
      }
    }
    keep_launches(launches);
    return verdict_.counters_note.empty();
  }

  void read_waits(const Entrant& entrant) {
    if (const auto reply = entrant.runner->ask("waits", Json::object()))
      verdict_.waits = WaitReport{.roles = warp_roles(entrant.build, reply->at("readings"))};
  }

  void keep_launches(const Json& launches) {
    verdict_.launches = launches.get<std::vector<Launch>>();
    for (auto& launch : verdict_.launches) launch.kernel = readable_name(launch.kernel);
  }

  /// On a crash: the failing case again, for its source line. On a winner: each shape once.
  bool check_memory(const Build& build) {
    const auto checker = worker_.target().memory_checker();
    if (checker.empty()) {
      if (!worker_.on_host())
        verdict_.memcheck = "not run: no memory checker, such as compute-sanitizer, is installed";
      return true;
    }
    const auto runner =
        worker_.start_runner({.memory_checker = checker, .timeout_seconds = kMemoryCheckSeconds});
    Trial trial(session_, *runner, worker_.on_host());
    try {
      plan_ = session_.ask("begin");
      attach(trial);
      trial.load(build.library);
      for (size_t shape = 0; shape < (verdict_.correct() ? plan_.at("checks").size() : 1);
           ++shape) {
        if (verdict_.correct() || !trials_.front().has_case())
          session_.ask("choose", {{"shape", shape}, {"check", 0}});
        if (!trial.call_unverified()) break;
      }
    } catch (const Error& error) {
      runner->fail(Status::kCrash, error.what());
    }
    runner->finish();
    const std::string report = memory_report(runner->process().output());
    if (report.empty()) {
      verdict_.memcheck =
          runner->failure() ? "not completed: " + clip(runner->failure()->reason, 600) : "passed";
      return true;
    }
    verdict_.memcheck = "failed";
    verdict_.reason =
        (verdict_.correct() ? "the results are right, but" : verdict_.reason + "\nUnder") +
        std::string(" compute-sanitizer: ") + report;
    if (verdict_.correct()) verdict_.status = Status::kWrong;
    return false;
  }

  WorkerState& worker_;
  const OpHandle& op_;
  const Candidate& candidate_;
  const Progress& progress_;
  Verdict& verdict_;
  WorkerState::Turn turn_;
  OracleSession session_;
  Json plan_;
  double called_seconds_ = 0;
  std::list<Trial> trials_;
  std::map<std::string, Trial*> rivals_;
};

}  // namespace

Libraries libraries_of(const OpRequest& request) {
  return request.allow_libraries ? Libraries::kAllowed : Libraries::kForbidden;
}

std::vector<std::string> counters_for(const Machine& machine, const OpRequest& op,
                                      const Candidate& candidate) {
  std::vector<std::string> counters;
  if (!candidate.profile || candidate.effort == Effort::kScreen) return counters;
  // The emulator gives all of its counts for any name, also where the chip's own are unknown.
  if (op.emulate) return {"emulated_blocks.sum"};
  add_unique(counters, machine.architecture.counters);
  add_unique(counters, candidate.extra_counters);
  return counters;
}

void examine(WorkerState& worker, const OpHandle& op, const Candidate& candidate,
             const std::vector<Entrant>& entrants, const Progress& progress, Verdict& verdict) {
  Examination(worker, op, candidate, progress, verdict).run(entrants);
}

}  // namespace hawkeye
