// `run` of rows/hooks.h on NVIDIA chips. From Hopper on, a wide row takes a cluster, and a launch
// overlaps the one before it.
#ifndef HAWKEYE_ROWS_CUDA_LAUNCH_H
#define HAWKEYE_ROWS_CUDA_LAUNCH_H

#include <hawkeye/rows/cuda/cluster_exchange.h>
#include <hawkeye/rows/device/mainloop.h>
#include <hawkeye/sm90/kernel_order.h>

#include <type_traits>

namespace hawkeye::families::rows {

/// nvcc cannot give a kernel a struct as a template argument.
template <typename RowHooks, int... kNumbers>
struct Variant {
  static constexpr Tuning kTuning{kNumbers...};
  using Plan = Layout<RowHooks::kShape, kTuning>;
  using Shared = std::conditional_t<Plan::kWide && kFromHopperOn, ClusterExchange, Exchange>;
  using Part = Row<RowHooks::kShape, kTuning, Shared>;
  static constexpr int kThreads = Plan::kMostThreads;
  static constexpr int kBlocks = kTuning.registers ? 65536 / (kTuning.registers * kThreads) : 0;
};

template <typename RowHooks, typename Chosen>
__global__ void __launch_bounds__(Chosen::kThreads, Chosen::kBlocks)
    by_rows(const __grid_constant__ RowHooks hooks, const __grid_constant__ Grid grid) {
  __shared__ typename Chosen::Shared shared;
  unsigned block = blockIdx.x;
  if constexpr (kFromHopperOn) {
    if constexpr (RowHooks::kFeedsAFamily) grid_launch_dependents();
    follow_previous_kernel();
    asm volatile("" : "+r"(block));
  }
  typename Chosen::Part row(grid, block, shared);
  hooks(row);
}

template <Tuning kTuning, typename RowHooks>
int run(const RowHooks& hooks, const Problem& problem, const hawkeye_call* call,
        void* /*workspace*/ = nullptr) {
  const Cover whole = cover<RowHooks::kShape, kTuning>(problem);
  if (whole.blocks == 0) return HAWKEYE_UNSUPPORTED;
  using Chosen = Variant<RowHooks, kTuning.values, kTuning.threads, kTuning.registers>;
  const unsigned cluster = RowHooks::kShape.reduces ? whole.grid.geometry.slices : 1;
  return launch(by_rows<RowHooks, Chosen>,
                {.grid = whole.blocks,
                 .block = whole.threads(),
                 .cluster = cluster,
                 .overlap_previous = kFromHopperOn},
                call, hooks, whole.grid);
}

}  // namespace hawkeye::families::rows

#endif
