// `workspace` and `run` of product/hooks.h, on Ampere, Blackwell and MI350. Each chip's ChipLoop
// has kTile, `workers()` and `launch(op, plan, call)`.
#ifndef HAWKEYE_PRODUCT_DEVICE_LAUNCH_H
#define HAWKEYE_PRODUCT_DEVICE_LAUNCH_H

#include <hawkeye/hooks/chip.h>
#include <hawkeye/product/device/complete.h>

#if defined(HAWKEYE_LOOPS_GFX950)
#include <hawkeye/product/gfx950/loop.h>
#elif defined(HAWKEYE_LOOPS_SM100)
#include <hawkeye/product/sm100/loop.h>
#else
#include <hawkeye/product/sm80/loop.h>
#endif

namespace hawkeye::families::product {

template <typename Op, Tuning kTuning = Tuning{}>
size_t workspace(const Problem& problem) {
  using Loop = ChipLoop<Op, kTuning>;
  if (!Plan::serves(problem)) return 0;
  return Plan(problem, Loop::kTile, kTuning.split ? Loop::workers() : 0).workspace_bytes<Op>();
}

/// Stored results can do without a workspace: then no tile is split.
template <Tuning kTuning = Tuning{}, typename Op>
int run(const Op& op, const Problem& problem, const hawkeye_call* call, void* workspace) {
  static_assert(!PlacesResults<Op>, "only the main loops for Hopper take `place`");
  using Loop = ChipLoop<Op, kTuning>;
  if (!Plan::serves(problem)) return HAWKEYE_UNSUPPORTED;
  Plan plan(problem, Loop::kTile, kTuning.split && workspace ? Loop::workers() : 0);
  if (!plan.use<Op>(workspace)) return HAWKEYE_UNSUPPORTED;
  const int error = Loop::launch(op, plan, call);
  return error ? error : complete(op, plan, call);
}

}  // namespace hawkeye::families::product

#endif
