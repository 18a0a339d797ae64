#include "library/tuner.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <mutex>
#include <set>

#include "library/knobs.hpp"
#include "support/parallel.hpp"

namespace hawkeye {

HAWKEYE_DEFINE_JSON(Variant, knobs, status, time_us)

namespace {

constexpr double kFailed = std::numeric_limits<double>::infinity();
constexpr double kHopeless = 1.10;   // Expected this far behind the leader: never built.
constexpr double kRealGain = 1.005;  // Less than this is the screen's noise.
constexpr size_t kSmallestRound = 4;
constexpr size_t kFinalists = 2;

class Sweep {
 public:
  Sweep(const std::string& source, const TunerOptions& options)
      : source_(source), options_(options), knobs_(find_knobs(source)), start_(knobs_.size(), 0) {}

  TunerResult run() {
    if (knobs_.empty()) return {};
    std::vector<KnobChoice> round = neighbours(start_);
    round.insert(round.begin(), start_);
    screen(round);
    for (double before = kFailed; time_of(leader()) * kRealGain < before;) {
      before = time_of(leader());
      screen(next_round());
    }
    return result();
  }

 private:
  double time_of(const KnobChoice& choice) const {
    const auto found = tried_.find(choice);
    return found == tried_.end() ? kFailed : found->second.time_us.value_or(kFailed);
  }

  std::vector<KnobChoice> fastest_first() const {
    std::vector<KnobChoice> order;
    order.reserve(tried_.size());
    for (const auto& [choice, variant] : tried_) order.push_back(choice);
    std::ranges::sort(order, {},
                      [&](const auto& choice) { return std::pair(time_of(choice), choice); });
    return order;
  }

  KnobChoice leader() const { return tried_.empty() ? start_ : fastest_first().front(); }

  /// Every knob's first alternative comes before any knob's second, in case time runs out.
  std::vector<KnobChoice> neighbours(const KnobChoice& centre) const {
    size_t most_values = 0;
    for (const auto& knob : knobs_) most_values = std::max(most_values, knob.values.size());
    std::vector<KnobChoice> found;
    for (size_t value = 0; value < most_values; ++value) {
      for (size_t knob = 0; knob < knobs_.size(); ++knob) {
        if (value == centre[knob] || value >= knobs_[knob].values.size()) continue;
        found.push_back(centre);
        found.back()[knob] = value;
      }
    }
    return found;
  }

  /// The factor by which one value alone changed the time. A value that failed alone may only
  /// need another knob to move with it, as a larger tile needs fewer stages, so it counts as even.
  double effect(size_t knob, size_t value) const {
    KnobChoice alone = start_;
    alone[knob] = value;
    const double factor = time_of(alone) / time_of(start_);
    return std::isfinite(factor) && factor > 0 ? factor : 1;
  }

  double expected_factor(const KnobChoice& choice) const {
    double factor = 1;
    for (size_t knob = 0; knob < choice.size(); ++knob) factor *= effect(knob, choice[knob]);
    return factor;
  }

  KnobChoice best_of_each() const {
    KnobChoice choice = start_;
    for (size_t knob = 0; knob < knobs_.size(); ++knob) {
      for (size_t value = 1; value < knobs_[knob].values.size(); ++value) {
        if (effect(knob, value) < effect(knob, choice[knob])) choice[knob] = value;
      }
    }
    return choice;
  }

  /// The most promising untried settings within two changes of the leader.
  std::vector<KnobChoice> next_round() const {
    const KnobChoice centre = leader();
    std::set<KnobChoice> near = {best_of_each()};
    for (const auto& one_away : neighbours(centre)) {
      near.insert(one_away);
      for (auto& two_away : neighbours(one_away)) near.insert(std::move(two_away));
    }
    const double limit = expected_factor(centre) * kHopeless;
    std::multimap<double, KnobChoice> promising;
    for (const auto& choice : near) {
      const double factor = expected_factor(choice);
      if (factor < limit && !tried_.contains(choice)) promising.emplace(factor, choice);
    }
    const size_t size = std::max<size_t>(options_.threads, kSmallestRound);
    std::vector<KnobChoice> round;
    for (const auto& [factor, choice] : promising) {
      if (round.size() < size) round.push_back(choice);
    }
    return round;
  }

  void screen(const std::vector<KnobChoice>& round) {
    const size_t count = std::min(round.size(), options_.most_variants - tried_.size());
    std::mutex mutex;
    parallel_for(count, options_.threads, [&](size_t i) {
      std::unique_lock lock(mutex);
      if (options_.should_stop(static_cast<int>(tried_.size()))) return;
      lock.unlock();
      const Verdict verdict = options_.screen(apply_knobs(source_, knobs_, round[i]));
      lock.lock();
      tried_[round[i]] = {describe_knobs(knobs_, round[i]), verdict.status, verdict.time_us};
    });
  }

  TunerResult result() const {
    TunerResult result;
    for (const auto& choice : fastest_first()) {
      const Variant& variant = tried_.at(choice);
      result.variants.push_back(variant);
      if (result.finalists.size() < kFinalists && time_of(choice) * kRealGain < time_of(start_)) {
        result.finalists.push_back({variant.knobs, apply_knobs(source_, knobs_, choice)});
      }
    }
    return result;
  }

  const std::string& source_;
  const TunerOptions& options_;
  std::vector<Knob> knobs_;
  KnobChoice start_;
  std::map<KnobChoice, Variant> tried_;
};

}  // namespace

TunerResult tune(const std::string& source, const TunerOptions& options) {
  return Sweep(source, options).run();
}

}  // namespace hawkeye
