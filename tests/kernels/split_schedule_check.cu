// Walks SplitSchedule on the host: every step of every tile must run exactly once.
#include <hawkeye/pipeline/split_schedule.h>

#include <cstdio>
#include <vector>

using namespace hawkeye;

// The steps of the busiest worker, or -1 if the schedule is wrong.
int longest_walk(const SplitSchedule& schedule, int tiles) {
  std::vector<int> visits(tiles * schedule.steps), finishers(tiles);
  int longest = 0;
  for (int worker = 0; worker < schedule.workers; ++worker) {
    int walked = 0, next_piece = worker, last = -1;
    for (int position = 0;; ++position) {
      const WorkItem item = schedule.item(worker, position);
      if (item.kind == WorkItem::kDone) break;
      const int split = schedule.split_index(item.tile);
      if (item.kind == WorkItem::kRest && split != worker - schedule.helpers) return -1;
      if (item.kind == WorkItem::kPiece) {
        if (split != next_piece) return -1;
        next_piece += schedule.helpers;
      } else {
        ++finishers.at(last = item.tile);
      }
      for (int i = 0; i < item.steps; ++i)
        ++visits.at(item.tile * schedule.steps + item.first_step + i);
      walked += item.steps;
    }
    if (max(schedule.last_tile(worker), -1) != last) return -1;
    longest = max(longest, walked);
  }
  const bool once =
      visits == std::vector<int>(visits.size(), 1) && finishers == std::vector<int>(tiles, 1);
  return once ? longest : -1;
}

int main() {
  for (const int available : {1, 2, 7, 57, 66}) {
    for (const int steps : {1, 2, 9, 17, 64, 200}) {
      for (int tiles = 1; tiles <= 4 * available + 1; ++tiles) {
        const int whole_rounds = ceil_div(tiles, available) * steps;
        const auto schedule = SplitSchedule::plan(tiles, steps, available, true);
        const int split = longest_walk(schedule, tiles);
        if (schedule.workers > available || split != schedule.longest_walk() ||
            split > whole_rounds - schedule.piece_steps ||
            longest_walk(SplitSchedule::plan(tiles, steps, available, false), tiles) !=
                whole_rounds) {
          std::printf("%d tiles of %d steps on %d workers\n", tiles, steps, available);
          return 1;
        }
      }
    }
  }
  return SplitSchedule::plan(256, 64, 66, true).piece_steps > 0 ? 0 : 2;
}
