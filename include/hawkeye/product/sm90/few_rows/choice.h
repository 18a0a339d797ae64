// Which tile, how many splits and how many stages the loop for few rows (mainloop.h) takes. The
// rules are fitted to sweeps over the weights of 0.5B to 70B models, on an H100 and an H200.
#ifndef HAWKEYE_PRODUCT_SM90_FEW_ROWS_CHOICE_H
#define HAWKEYE_PRODUCT_SM90_FEW_ROWS_CHOICE_H

#include <hawkeye/product/sm90/few_rows/plan.h>
#include <hawkeye/product/sm90/members.h>

namespace hawkeye::families::product::sm90::few_rows {

constexpr int kAlwaysFew = 128, kMostRows = 384;

/// A Shape's size, and the row counts that it is considered for. Each takes time to compile.
struct TileSize {
  int rows, panels;
  int fewest, most;

  constexpr int stage_bytes() const { return panels * kPanelBytes + rows * kStepBytes; }

  template <typename Ops>
  constexpr bool is_compiled() const {
    using Op = decltype(Ops::first);
    // A second panel saves reads of A, which matter only with many rows.
    const int needed = Op::kWeights == 2 || 2 * Ops::kPartner > kPanelColumns ? 2 : 1;
    const bool fits_registers = rows <= 128 || sizeof(typename Op::Operand) == 2;
    return (rows > 64 ? panels >= needed : panels == needed) && fits_registers &&
           fewest <= Op::kMostRows && most >= Op::kFewestRows;
  }
};

constexpr TileSize kTileSizes[] = {
    {8, 1, 1, 8},      {8, 2, 1, 8},       {32, 1, 9, 32},    {32, 2, 9, 32},     {64, 1, 33, 384},
    {64, 2, 33, 384},  {96, 1, 129, 384},  {128, 1, 65, 384}, {192, 1, 129, 384}, {96, 2, 129, 384},
    {128, 2, 65, 384}, {192, 2, 129, 384}, {256, 2, 193, 256}};
constexpr int kTileSizeCount = sizeof(kTileSizes) / sizeof(TileSize);

/// A large cluster needs room on neighbouring SMs, so some of its blocks share one.
inline bool is_spread(const Plan& plan) { return plan.splits() >= 4; }

/// Completes a plan whose rows, steps and tiles are set. `forced_splits` is 0 where any will do.
/// `computed_rows` is the most that a computed A has, or 0.
inline void schedule(Plan& plan, int stage_bytes, int forced_splits, int computed_rows = 0) {
  // Two blocks fit an SM in kSharedBytes each, so the next launch can start beside this one. A
  // block that runs for long is better off alone, since one SM reads only twice its share of
  // memory.
  constexpr int kSharedBytes = 101 << 10, kAloneBytes = 212 << 10, kLongBytes = 600 << 10;
  const int sms = sm_count();
  const int wanted = forced_splits ? forced_splits : sms / plan.tiles();
  while (2 * plan.splits() <= min(wanted, min(kMostSplits, plan.steps))) ++plan.split_bits;

  const bool is_long = int64_t{plan.steps >> plan.split_bits} * stage_bytes >= kLongBytes;
  const bool is_alone =
      ((is_long || plan.rows > kAlwaysFew) && !is_spread(plan)) || 3 * stage_bytes > kSharedBytes;
  const int room = (is_alone ? kAloneBytes : kSharedBytes) -
                   (computed_rows ? computed_bytes(computed_rows, plan.most_steps()) : 0);
  plan.stages = min(is_spread(plan) ? 5 : kMostStages, room / stage_bytes);
  plan.early_steps = 4, plan.early_blocks = 2 * sms;
}

/// Up to kAlwaysFew rows, in the time that a line of W takes to load. With more, shared memory is
/// the limit: it takes a cycle for each line of a step that TMA writes, or a warpgroup reads.
inline int64_t cost_of(const Plan& plan, const TileSize& size) {
  const int lines = kPanelColumns * size.panels, sums = size.rows * size.panels;
  const bool is_few = plan.rows <= kAlwaysFew;
  const int step = is_few ? lines + (size.rows + sums) / 4 : 2 * lines + plan.tile_rows + sums;
  const int exchange = is_few ? 2 * sums * (1 + plan.split_bits) : 40 * sums * plan.split_bits;
  const int64_t walk = ceil_div(plan.blocks(), sm_count()) * plan.most_steps() * step;
  return (is_spread(plan) ? walk * 3 / 2 : walk) + exchange;
}

struct Choice {
  int tile = -1;  ///< In kTileSizes.
  Plan plan;
  int64_t cost;
};

template <typename Ops, bool kComputesA, int kCount>
Choice choose(const Problems<kCount>& problems, int forced_splits) {
  using Op = decltype(Ops::first);
  const Problem& first = problems.each[0];
  const int batch = first.batch, rows = first.rows;
  const int steps = ceil_div(first.depth * sizeof(typename Op::Operand), kStepBytes);
  Choice best;
  for (int tile = 0; tile < kTileSizeCount; ++tile) {
    const TileSize& size = kTileSizes[tile];
    if (!size.is_compiled<Ops>() || rows < size.fewest || rows > size.most) continue;
    const MemberTiles across(problems, kPanelColumns * size.panels / Op::kWeights);
    Plan plan{batch, rows, steps, ceil_div(rows, size.rows), across.count()};
    plan.tile_rows = ceil_div(rows, plan.row_tiles);
    if constexpr (kComputesA) {
      schedule(plan, size.panels * kPanelBytes, forced_splits, Op::kMostRows);
    } else {
      schedule(plan, size.stage_bytes(), forced_splits);
    }
    const int64_t cost = cost_of(plan, size);
    if (best.tile < 0 || cost < best.cost) best = {tile, plan, cost};
  }
  return best;
}

/// Whether this loop is faster than the tiled one, which hides its epilogues behind later tiles.
template <int kCount>
bool suits(const Problems<kCount>& problems, int weights) {
  const Problem& first = problems.each[0];
  const int64_t largest_tiles = first.batch * ceil_div(first.rows, 256) *
                                MemberTiles(problems, 2 * kPanelColumns / weights).count();
  return first.rows <= kAlwaysFew || (first.rows <= kMostRows && largest_tiles <= sm_count());
}

}  // namespace hawkeye::families::product::sm90::few_rows

#endif
