// Which tile, how many splits and how many stages the loop for few rows (mainloop.h) takes. The
// rules are fitted to sweeps over the weights of 0.5B to 70B models, on an H100.
#ifndef HAWKEYE_PRODUCT_SM90_FEW_ROWS_CHOICE_H
#define HAWKEYE_PRODUCT_SM90_FEW_ROWS_CHOICE_H

#include <hawkeye/product/sm90/few_rows/plan.h>
#include <hawkeye/product/sm90/members.h>

namespace hawkeye::families::product::sm90::few_rows {

constexpr int kAlwaysFew = 128, kMostRows = 256;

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
    {8, 1, 1, 8},     {8, 2, 1, 8},      {32, 1, 9, 32},    {32, 2, 9, 32},     {64, 1, 33, 256},
    {64, 2, 33, 256}, {128, 1, 65, 256}, {128, 2, 65, 256}, {256, 1, 129, 256}, {256, 2, 129, 256}};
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
  const bool is_alone = (is_long && !is_spread(plan)) || 3 * stage_bytes > kSharedBytes;
  const int room = (is_alone ? kAloneBytes : kSharedBytes) -
                   (computed_rows ? computed_bytes(computed_rows, plan.most_steps()) : 0);
  plan.stages = min(is_spread(plan) ? 5 : kMostStages, room / stage_bytes);
  plan.early_steps = 4, plan.early_blocks = 2 * sms;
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
    if constexpr (kComputesA) {
      schedule(plan, size.panels * kPanelBytes, forced_splits, Op::kMostRows);
    } else {
      schedule(plan, size.stage_bytes(), forced_splits);
    }
    // In the time that one line of a step takes to load.
    const int step = kPanelColumns * size.panels + size.rows * (1 + size.panels) / 4;
    const int exchange = 2 * size.rows * size.panels * (1 + plan.split_bits);
    const int64_t walk =
        ceil_div(plan.blocks(), sm_count()) * ceil_div(steps, plan.splits()) * step;
    const int64_t cost = (is_spread(plan) ? walk * 3 / 2 : walk) + exchange;
    if (best.tile < 0 || cost < best.cost) best = {tile, plan, cost};
  }
  return best;
}

/// Whether this loop is faster than the tiled one, which hides its epilogues behind later tiles.
template <int kCount>
bool suits(const Problems<kCount>& problems, int weights) {
  const Problem& first = problems.each[0];
  return first.rows <= kAlwaysFew ||
         (first.rows <= kMostRows &&
          first.batch * MemberTiles(problems, 2 * kPanelColumns / weights).count() <= sm_count());
}

}  // namespace hawkeye::families::product::sm90::few_rows

#endif
