#include "dataset/dataset.hpp"

#include <set>

namespace hawkeye {

HAWKEYE_DEFINE_JSON(DatasetTally, runs, episodes, dropped)

namespace {

/// Null if the episode is kept.
const char* dropping_filter(const Episode& episode, const DatasetOptions& options) {
  // An absent reward is below every minimum, and every reward is above an absent one.
  if (episode.reward < options.min_reward) return "reward";
  if (options.drop_malformed && episode.malformed_calls > 0) return "malformed";
  if (options.drop_loops && episode.loops) return "loop";
  return nullptr;
}

}  // namespace

DatasetTally export_episodes(const std::vector<fs::path>& runs, const DatasetOptions& options,
                             const std::function<void(const std::string&)>& write) {
  DatasetTally tally;
  std::set<fs::path> seen;
  for (const auto& folder : find_runs(runs)) {
    const RunRecord run = read_run(folder);
    if (!seen.insert(fs::canonical(folder)).second) continue;
    ++tally.runs;
    for (const auto& episode : episodes_of(run)) {
      if (const char* filter = dropping_filter(episode, options)) {
        ++tally.dropped[filter];
        continue;
      }
      write(to_text(episode_json(run, episode, options.arguments)) + '\n');
      ++tally.episodes;
    }
  }
  return tally;
}

}  // namespace hawkeye
