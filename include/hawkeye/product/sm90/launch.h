// `workspace` and `run` of product/hooks.h and product/together.h, on Hopper: choosing a main loop.
#ifndef HAWKEYE_PRODUCT_SM90_LAUNCH_H
#define HAWKEYE_PRODUCT_SM90_LAUNCH_H

#include <hawkeye/product/from_rows.h>
#include <hawkeye/product/sm90/few_rows/launch.h>
#include <hawkeye/product/sm90/tiled_together.h>

namespace hawkeye::families::product {
namespace sm90 {

/// The main loops that are compiled for an op, or for the first of several.
template <typename Op, Tuning kTuning>
struct Loops {
  static_assert(kTuning.splits <= few_rows::kMostSplits &&
                (kTuning.splits & (kTuning.splits - 1)) == 0);

  static constexpr bool kHasFewRows =
      kTuning.few_rows && kTuning.width == 0 && !kReduces<typename Op::Results> &&
      Op::kALayout == Layout::kDepthLast && Op::kFewestRows <= few_rows::kMostRows;
  static constexpr bool kHasTiled = !kHasFewRows || Op::kMostRows > few_rows::kAlwaysFew;

  template <int kCount>
  static bool serve(const Problems<kCount>& problems) {
    Problem wide = problems.each[0];
    for (int i = 1; i < kCount; ++i) {
      if (!serves(wide) || !serves(problems.each[i])) return false;
      wide.columns += kWidest + problems.each[i].columns;
    }
    return serves(wide) && problems.share_a() && wide.rows >= Op::kFewestRows &&
           wide.rows <= Op::kMostRows;
  }

  static bool take_few_rows(const auto& problems) {
    return kHasFewRows && serve(problems) && few_rows::suits(problems, Op::kWeights);
  }

  static bool take_tiled(const auto& problems) {
    return serve(problems) && !take_few_rows(problems);
  }

  template <typename Ops, typename Prologue = few_rows::NoPrologue>
  static int run_few_rows(const Ops& ops, const auto& problems, const hawkeye_call* call,
                          const Prologue& prologue = {}) {
    constexpr bool kComputesA = !kSame<Prologue, few_rows::NoPrologue>;
    const few_rows::Choice choice = few_rows::choose<Ops, kComputesA>(problems, kTuning.splits);
    return few_rows::run(ops, problems, choice, kTuning.overlap, call, prologue);
  }
};

}  // namespace sm90

template <typename Op, Tuning kTuning = Tuning{}>
  requires(!kIsFromRows<Op>)
size_t workspace(const Problem& problem) {
  using Loops = sm90::Loops<Op, kTuning>;
  if constexpr (Loops::kHasTiled) {
    if (Loops::take_tiled(Problems{{problem}})) return sm90::tiled_workspace<Op, kTuning>(problem);
  }
  return 0;
}

/// Stored results can do without a workspace: then no tile is split.
template <Tuning kTuning = Tuning{}, typename Op>
int run(const Op& op, const Problem& problem, const hawkeye_call* call, void* workspace) {
  using Loops = sm90::Loops<Op, kTuning>;
  const Problems problems{{problem}};
  if constexpr (Loops::kHasFewRows) {
    if (Loops::take_few_rows(problems)) return Loops::run_few_rows(Together(op), problems, call);
  }
  if constexpr (Loops::kHasTiled) {
    if (Loops::take_tiled(problems)) return sm90::run_tiled<kTuning>(op, problem, call, workspace);
  }
  return HAWKEYE_UNSUPPORTED;
}

template <typename Ops, Tuning kTuning = Tuning{}, int kCount>
  requires(!kIsFromRows<Ops>)
size_t workspace(const Problems<kCount>& problems) {
  using Loops = sm90::Loops<decltype(Ops::first), kTuning>;
  if constexpr (Loops::kHasTiled) {
    if (Loops::take_tiled(problems)) return sm90::TiledTogether<kTuning, Ops>::workspace(problems);
  }
  return 0;
}

template <Tuning kTuning = Tuning{}, typename... Ops>
int run(const Together<Ops...>& ops, const Problems<sizeof...(Ops)>& problems,
        const hawkeye_call* call, void* workspace) {
  using Loops = sm90::Loops<decltype(ops.first), kTuning>;
  if constexpr (Loops::kHasFewRows) {
    if (Loops::take_few_rows(problems)) return Loops::run_few_rows(ops, problems, call);
  }
  if constexpr (Loops::kHasTiled) {
    using Tiled = sm90::TiledTogether<kTuning, Together<Ops...>>;
    if (Loops::take_tiled(problems)) return Tiled::run(ops, problems, call, workspace);
  }
  return HAWKEYE_UNSUPPORTED;
}

template <typename Hooks, Tuning kTuning = Tuning{}>
  requires kIsFromRows<Hooks>
size_t workspace(const auto& /*problems*/) {
  return 0;
}

/// It takes the loop for few rows, whatever the Tuning.
template <Tuning kTuning = Tuning{}, typename RowHooks, typename... Ops>
int run(const FromRows<RowHooks, Together<Ops...>>& hooks, const Problems<sizeof...(Ops)>& problems,
        const hawkeye_call* call, void* /*workspace*/) {
  using Op = decltype(hooks.ops.first);
  using Loops = sm90::Loops<Op, kTuning>;
  constexpr int kDepth = RowHooks::kShape.widest;
  static_assert(Op::kMostRows <= kMostComputedRows &&
                Op::kMostRows * kDepth <= kMostComputedElements);
  static_assert(sizeof(typename Op::Operand) == 2);
  const Problem& first = problems.each[0];
  if (!Loops::serve(problems) || first.batch != 1 || first.depth != kDepth)
    return HAWKEYE_UNSUPPORTED;
  return Loops::run_few_rows(hooks.ops, problems, call, hooks.rows);
}

template <Tuning kTuning = Tuning{}, typename RowHooks, typename Op>
int run(const FromRows<RowHooks, Op>& hooks, const Problem& problem, const hawkeye_call* call,
        void* workspace) {
  return run<kTuning>(FromRows{hooks.rows, Together(hooks.ops)}, Problems{{problem}}, call,
                      workspace);
}

}  // namespace hawkeye::families::product

#endif
