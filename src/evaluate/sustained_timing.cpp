#include "evaluate/sustained_timing.hpp"

#include <chrono>
#include <future>

#include "evaluate/statistics.hpp"
#include "support/text.hpp"

namespace hawkeye {
namespace {

struct SustainedTurn {
  double time_us = 0;
  std::vector<double> clocks_mhz;  ///< Near its end.
  std::string obstacle;            ///< Why it has no time.
};

SustainedTurn take_turn(Trial& trial, bool on_host, const ClockReader& read_clock) {
  constexpr double kDeviceSeconds = 0.5;  // A card's clock settles within the untimed half.
  constexpr double kHostSeconds = 0.02;
  constexpr std::chrono::milliseconds kBetweenReadings(25);
  constexpr std::ptrdiff_t kLastReadings = 7;
  auto pending = std::async(std::launch::async, &Trial::sustain, &trial,
                            on_host ? kHostSeconds : kDeviceSeconds);
  SustainedTurn turn;
  while (pending.wait_for(kBetweenReadings) == std::future_status::timeout) {
    if (const auto clock = read_clock()) turn.clocks_mhz.push_back(*clock);
    if (std::ssize(turn.clocks_mhz) > kLastReadings) turn.clocks_mhz.erase(turn.clocks_mhz.begin());
  }
  const auto reply = pending.get();
  if (!reply) return {.obstacle = trial.forgive()};
  const Json time = reply->value("time_us", Json());
  const Json obstacle = reply->value("obstacle", Json());
  if (!time.is_number() || time <= 0)
    return {.obstacle = obstacle.is_string() ? obstacle.get<std::string>() : "no time came back"};
  turn.time_us = time;
  return turn;
}

}  // namespace

void time_sustained(const Race& race, const ClockReader& read_clock, Verdict& verdict) {
  if (verdict.shapes.empty()) return;
  auto entrants = race.rivals;
  entrants[""] = race.candidate;
  std::map<std::string, std::vector<double>> times;  // For each round, a mean over the shapes.
  std::vector<double> clocks;
  for (int round = 0; round < (race.rivals.empty() ? 1 : 3); ++round) {
    std::map<std::string, std::vector<double>> at_shapes;
    for (size_t shape = 0; shape < verdict.shapes.size(); ++shape) {
      race.session.ask("choose", {{"shape", shape}, {"check", 0}, {"timed", true}});
      for (const auto& [name, trial] : entrants) {
        const SustainedTurn turn = take_turn(*trial, race.on_host, read_clock);
        if (turn.time_us == 0) {
          verdict.warnings.push_back("It has no time under sustained load: " +
                                     clip(turn.obstacle, 600));
          return;
        }
        at_shapes[name].push_back(turn.time_us);
        if (name.empty())
          clocks.insert(clocks.end(), turn.clocks_mhz.begin(), turn.clocks_mhz.end());
      }
    }
    for (const auto& [name, each] : at_shapes) times[name].push_back(geometric_mean(each));
  }
  verdict.sustained_us = median(times.at(""));
  if (!clocks.empty()) verdict.sustained_clock_mhz = static_cast<int>(median(clocks));
  for (const auto& [name, rival] : race.rivals)
    verdict.sustained_speedups[name] = paired_ratio(times.at(name), times.at(""));
}

}  // namespace hawkeye
