// A persistent schedule that fills its last round. 256 tiles on 66 workers take three full rounds
// and leave 58 tiles, with 8 workers idle. Here those 8 help: each sums the last few K steps of
// several of the 58, ahead of time, and hands the partial sums to the tiles' owners.
#ifndef HAWKEYE_PIPELINE_SPLIT_SCHEDULE_H
#define HAWKEYE_PIPELINE_SPLIT_SCHEDULE_H

#include <hawkeye/cuda/launch.h>

namespace hawkeye {

struct WorkItem {
  enum Kind {
    kDone,
    kWhole,  ///< A whole tile.
    kPiece,  ///< A helper's steps of a split tile.
    kRest,   ///< Its owner's steps.
  };

  Kind kind;
  int tile;
  int first_step;
  int steps;
};

struct SplitSchedule {
  int workers;
  int steps;        ///< Per tile.
  int rounds;       ///< Full ones.
  int helpers;      ///< The first workers. Each of the others owns one tile of the last round.
  int piece_steps;  ///< 0 if no tile is split.

  static SplitSchedule plan(int tiles, int steps, int available, bool may_split) {
    const int left = tiles % available, idle = available - left;
    const int pieces = ceil_div(left, idle);  // Per helper; each costs it about a step more.
    const int piece_steps = (steps - pieces) / (pieces + 1);
    // With no full round to hide the hand-over in, a piece must save more than that takes.
    if (may_split && left > 0 && piece_steps >= (tiles > available ? 4 : 8)) {
      return {available, steps, tiles / available, idle, piece_steps};
    }
    const int workers = fewest_workers(tiles, available);
    return {workers, steps, tiles / workers, workers - tiles % workers, 0};
  }

  /// The steps of the busiest worker.
  int64_t longest_walk() const {
    return int64_t{rounds} * steps + (helpers < workers ? steps - piece_steps : 0);
  }

  /// The same owners, with no help.
  __host__ __device__ SplitSchedule unsplit() const { return {workers, steps, rounds, helpers, 0}; }

  __host__ __device__ int split_tiles() const { return piece_steps ? workers - helpers : 0; }

  /// Which of the split tiles this is. Worker w helps with w, w + helpers, ..., or owns w -
  /// helpers.
  __host__ __device__ int split_index(int tile) const { return tile - rounds * workers; }

  /// The last that a worker owns, or a negative number.
  __host__ __device__ int last_tile(int worker) const {
    return worker < helpers ? (rounds - 1) * workers + worker : rounds * workers + worker - helpers;
  }

  /// Pieces come before a helper's last whole tile: in time for their owners, and late enough that
  /// the helper stays in step with its neighbours, which share operands in L2, until then.
  __host__ __device__ WorkItem item(int worker, int position) const {
    const int early = max(rounds - 1, 0), last_round = rounds * workers;
    const int pieces = worker < helpers ? ceil_div(max(split_tiles() - worker, 0), helpers) : 0;
    if (position >= early && position < early + pieces) {
      return {WorkItem::kPiece, last_round + worker + (position - early) * helpers,
              steps - piece_steps, piece_steps};
    }
    const int round = position < early ? position : position - pieces;
    if (round < rounds) return {WorkItem::kWhole, round * workers + worker, 0, steps};
    if (round > rounds || worker < helpers) return {WorkItem::kDone};
    return {piece_steps ? WorkItem::kRest : WorkItem::kWhole, last_round + worker - helpers, 0,
            steps - piece_steps};
  }
};

}  // namespace hawkeye

#endif
