// The product family's main loop on Hopper for few rows, where reading W takes all the time.
//
// - The operands are swapped: W is wgmma's 64-row side, so that A may be as narrow as 8 rows.
// - A block takes one tile and ends. Where tiles are too few to keep memory busy, the blocks of a
//   cluster split the depth, and add their FP32 sums in a fixed order (exchange.h).
// - A block starts while the launch before ends, and at once asks L2 for its first weights. That
//   stays right if the launch before writes them, so a caller promises nothing.
// - The consumers may compute A themselves, while the ring fills (prologue.h).
#ifndef HAWKEYE_PRODUCT_SM90_FEW_ROWS_MAINLOOP_H
#define HAWKEYE_PRODUCT_SM90_FEW_ROWS_MAINLOOP_H

#include <hawkeye/product/sm90/few_rows/exchange.h>
#include <hawkeye/product/sm90/few_rows/multiplier.h>
#include <hawkeye/product/sm90/few_rows/prologue.h>
#include <hawkeye/product/sm90/members.h>
#include <hawkeye/sm90/tma.h>

namespace hawkeye::families::product::sm90::few_rows {

struct Source {
  CUtensorMap map;
  int batches;  ///< 1 if each batch has its own matrix, else 0.
};

template <typename TileShape, typename... Ops>
struct Arguments {
  using Shape = TileShape;
  static constexpr int kCount = sizeof...(Ops);

  Members<true, Ops...> members;  // The results are few, so L2 may keep them.
  Plan plan;
  MemberTiles<kCount> tiles;
  typename Shape::Prologue prologue;
  Source a, w[kCount][Shape::kWeights + Shape::kPacked];  ///< Scales follow packed codes.
};

/// By one thread. `column` is the tile's first, in its member.
template <typename Arguments, typename Shape>
__device__ __forceinline__ void produce(const Arguments& in, const Share& share, int member,
                                        int column, Shared<Shape>& shared) {
  const Plan& plan = in.plan;
  const uint32_t stages = shared_address(shared.stages());
  // Calls `use(offset in the stage, map, coordinates)` for each box of W.
  const auto for_boxes = [&](int step, auto use) {
    constexpr int kUnits = Shape::kPacked ? kStepBytes : Shape::kStepDepth;
    const int k = (share.first_step + step) * kUnits;
#pragma unroll
    for (int panel = 0; panel < Shape::kPanels; ++panel) {
      const Source& w = in.w[member][panel % Shape::kWeights];
      const int line = column + panel / Shape::kWeights * kPanelColumns;
      const int at[] = {Shape::kWDepthFirst ? line : k, Shape::kWDepthFirst ? k : line,
                        share.batch * w.batches};
      use(panel * kPanelBytes, w.map, at);
    }
    if constexpr (Shape::kPacked) {
      const int at[] = {(share.first_step + step) * Shape::kScaleBytes, column, 0};
      use(Shape::kScalesOffset, in.w[member][1].map, at);
    }
  };

  const int early = static_cast<int>(blockIdx.x) < plan.early_blocks ? plan.early_steps : 0;
#pragma unroll 1
  for (int step = 0; step < min(early, share.steps); ++step) {
    for_boxes(step, [](int, const CUtensorMap& map, const int (&at)[3]) { tma_prefetch(map, at); });
  }
  grid_dependency_wait();

  const int bytes =
      Shape::kStageBytes - Shape::kAPanels * (Shape::kRows - plan.tile_rows) * kStepBytes;
  Position position;
#pragma unroll 1
  for (int step = 0; step < share.steps; ++step, position.advance(plan.stages)) {
    const uint32_t stage = stages + position.stage * Shape::kStageBytes;
    Mbarrier& full = shared.ring.acquire(position, bytes);
    for_boxes(step, [&](int offset, const CUtensorMap& map, const int (&at)[3]) {
      // Later steps need the rest of the scales' lines.
      tma_load(stage + offset, map, at, full,
               offset < Shape::kAOffset ? Evict::kFirst : Evict::kNormal);
    });
#pragma unroll
    for (int panel = 0; panel < Shape::kAPanels; ++panel) {
      const int k = (share.first_step + step) * Shape::kStepDepth + panel * kPanelColumns;
      tma_load(stage + Shape::kAOffset + panel * Shape::kAPanelBytes, in.a.map,
               {k, share.row, share.batch * in.a.batches}, full);
    }
  }
  grid_launch_dependents();
}

template <typename Arguments>
__global__ void __launch_bounds__(Arguments::Shape::kThreads)
    stream_weights(const __grid_constant__ Arguments in) {
  using Shape = typename Arguments::Shape;
  auto& shared = dynamic_shared<Shared<Shape>>();
  const Share share = in.plan.share();
  const int member = in.tiles.member_of(share.across);
  const int column = (share.across - in.tiles.first[member]) * Shape::kColumns;
  if (threadIdx.x == 0) {
    shared.ring.init();
    shared.inbox.init(Shape::kConsumerThreads);
    fence_mbarrier_init();
  } else if (threadIdx.x == Shape::kConsumerThreads) {
    for (const Source& w : in.w[member]) prefetch_tensor_map(w.map);
    if constexpr (!Shape::kComputesA) prefetch_tensor_map(in.a.map);
  }
  __syncwarp();
  cluster_sync_relaxed();

  if (warpgroup_index() == Shape::kPanels) {
    if (elect_one()) produce(in, share, member, column, shared);
    __syncwarp();
    if constexpr (Shape::kInboxReusesStages) cluster_sync_relaxed();
    return;
  }
  const Exchange<Shape> exchange(in.plan, share, column, shared.patches());
  in.members.visit(
      member, [&](const auto& op, const auto& output) { exchange.prefetch(op, output.columns()); });
  grid_dependency_wait();
  if constexpr (Shape::kComputesA) {
    PrologueRow<Shape> row(in.plan, share, shared);
    in.prologue(row);
  }
  float sums[Shape::kRows / 2];
  Multiplier<Shape>(shared, in.plan.stages, share.steps).run(sums);
  grid_launch_dependents();
  if constexpr (Shape::kInboxReusesStages) cluster_sync_relaxed();
  exchange.send(sums, shared.inbox);
  in.members.visit(member, [&](const auto& op, const auto& output)
                               __attribute__((always_inline)) { exchange.finish(op, output); });
}

}  // namespace hawkeye::families::product::sm90::few_rows

#endif
