// The Hopper matrix product behind the reference kernels: out[M, N] = A[M, K] W[N, K]^T in BF16.
//
// A persistent block has one producer thread, which fills a ring of stages by TMA, and two consumer
// warpgroups, which each own 64 rows of a 128x256 tile. Two blocks form a cluster on vertically
// adjacent tiles; each loads half of the W tile and multicasts it to both. The epilogue overlaps
// the next tile (product/sm90/epilogue.h), and idle clusters help with the last round
// (pipeline/split_schedule.h).
//
// With FP8 operands, a cluster whose sums outgrew the accumulator makes a second pass
// (product/sm90/fp8_growth.h).
//
// An op derives from Gemm (product/sm90/op.h), hides the hooks that it changes, and calls
// launch_gemm.
#ifndef HAWKEYE_PRODUCT_SM90_MAINLOOP_H
#define HAWKEYE_PRODUCT_SM90_MAINLOOP_H

#include <hawkeye/product/sm90/consumer.h>

namespace hawkeye {
namespace gemm {

constexpr int kThreads = 3 * kWarpgroupThreads;

template <typename Op>
__device__ inline void produce(const Op& op, const SplitSchedule& schedule, Shared& shared,
                               Ring<kStages>& at) {
  for (int position = 0;; ++position) {
    const WorkItem item = schedule.item(cluster_index(), position);
    if (item.kind == WorkItem::kDone) break;
    const auto [row, column] = corner(op, item.tile);
    const auto w = op.w_rows(column, rank());
    // Every other round runs backwards along K, to start on what the last one left in L2.
    const bool backwards = item.tile / schedule.workers % 2;
#pragma unroll 1
    for (int step = item.first_step; step < item.first_step + item.steps; ++step, at.advance()) {
      const int k = (backwards ? op.steps - 1 - step : step) * Op::kStepK;
      Stage& stage = shared.stages[at.stage];
      Mbarrier& full = shared.ring.acquire(at, sizeof(Stage));
      tma_load_multicast(shared_address(stage.w) + rank() * sizeof(stage.w) / 2, w.map,
                         {k, w.first}, full, 0b11);
      tma_load(shared_address(stage.a), op.a, {k, row}, full);
    }
  }
}

/// A spare warp does the waiting between helpers and owners.
template <typename Op>
__device__ inline void pass_pieces(const Op& op, Shared& shared) {
  const int helpers = op.schedule.helpers, split_tiles = op.schedule.split_tiles();
  if (cluster_index() < helpers) {
    for (int i = cluster_index() + lane_index() * helpers; i < split_tiles; i += 32 * helpers) {
      shared.pieces_saved.wait(0);
      piece(op, i).handoff.send();
    }
  } else if (split_tiles > 0 && lane_index() == 0) {
    piece(op, cluster_index() - helpers).handoff.receive();
    shared.piece_received.arrive();
  }
}

/// For every thread of the cluster, after the first pass: whether any warp wants a second.
__device__ inline bool vote_to_repeat(Shared& shared, bool wanted) {
  if (__any_sync(kAllLanes, wanted)) {
    const uint32_t flag =
        mapa(shared_address(const_cast<int*>(&shared.repeat)), lane_index() % kGemmCluster);
    asm volatile("st.shared::cluster.u32 [%0], 1; fence.acq_rel.cluster;" ::"r"(flag) : "memory");
  }
  cluster_sync_relaxed();
  return __any_sync(kAllLanes, shared.repeat);
}

/// For every thread. Returns once the barriers are ready and the previous kernel has ended.
template <typename Op>
__device__ inline Shared& set_up(const Op& op) {
  Shared& shared = dynamic_shared<Shared>();
  if (threadIdx.x == 0) {
    shared.ring.init();
    shared.pieces_saved.init(32 * kConsumerWarps);
    shared.piece_received.init(1);
    shared.repeat = 0;
    fence_mbarrier_init();
  } else if (threadIdx.x == 32) {
    prefetch_tensor_map(op.w_rows(0, rank()).map);
    prefetch_tensor_map(op.a);
    prefetch_tensor_map(op.out);
  }
  cluster_sync_relaxed();
  grid_dependency_wait();
  return shared;
}

/// The rest of the kernel, for every thread.
template <typename Op>
__device__ inline void run(const Op& op, Shared& shared) {
  if (warpgroup_index() == 0) {
    setmaxnreg_decrease<40>();
    const int warp = warp_index();
    Ring<kStages> at;
    if (warp == 1) pass_pieces(op, shared);
#pragma unroll 1
    for (bool first = true;; first = false) {
      if (warp == 0 && elect_one()) {
        produce(op, first ? op.schedule : op.schedule.unsplit(), shared, at);
      }
      __syncwarp();
      if (!Op::kFp8 || !first || !vote_to_repeat(shared, false)) break;
    }
    if (warp == 0 && elect_one()) shared.ring.drain(at);
  } else {
    setmaxnreg_increase<232>();
    Accumulator<Op> sum(shared, (warpgroup_index() - 1) * 64);
#pragma unroll 1
    for (bool first = true;; first = false) {
      Consumer<Op> consumer(op, shared, sum, first ? kFp8LongSegment : kFp8ShortSegment);
      const bool outgrown = consumer.run(first ? op.schedule : op.schedule.unsplit());
      if (!Op::kFp8 || !first || !vote_to_repeat(shared, outgrown)) break;
      tma_store_wait();  // So that the second pass's stores land last.
    }
    tma_store_wait_read();
  }
}

template <typename Op>
__global__ void __launch_bounds__(kThreads, 1) kernel(const __grid_constant__ Op op) {
  run(op, set_up(op));
}

inline LaunchShape launch_shape(int clusters, bool overlap_previous) {
  return {kGemmCluster * clusters, kThreads, sizeof(Shared), kGemmCluster, overlap_previous};
}

template <typename Kernel>
int resident_clusters(Kernel kernel) {
  return max(1, resident_blocks(kernel, launch_shape(1, false)) / kGemmCluster);
}

template <typename Op>
SplitSchedule plan(int64_t m, int64_t n, int64_t k, int clusters, bool may_split) {
  const int tiles = ceil_div(m, kGemmCluster * kGemmTileM) * ceil_div(n, Op::kOutColumns);
  // An owner needs its piece after one segment; with no earlier round it would wait for all of it.
  const bool in_time = tiles > clusters || !Op::kFp8;
  return SplitSchedule::plan(tiles, k / Op::kStepK, clusters,
                             Op::kConfig.split && may_split && in_time);
}

}  // namespace gemm

/// The room that launch_gemm can use for pieces.
template <typename Op>
size_t gemm_workspace(int64_t m, int64_t n, int64_t k) {
  if (!is_product_size(m, n, k)) return 0;
  return gemm::plan<Op>(m, n, k, gemm::resident_clusters(gemm::kernel<Op>), true).split_tiles() *
         kGemmCluster * sizeof(GemmPiece);
}

/// `workspace` has gemm_workspace bytes, or is null: then no tile is split. With
/// `overlap_previous`, the set-up runs beside the kernel that prepares the operands.
template <typename Op>
int launch_gemm(Op op, const hawkeye_call* call, void* workspace, bool overlap_previous = false) {
  op.schedule = gemm::plan<Op>(op.rows, op.columns, int64_t{op.steps} * Op::kStepK,
                               gemm::resident_clusters(gemm::kernel<Op>), workspace != nullptr);
  op.pieces = static_cast<GemmPiece*>(workspace);
  return launch(gemm::kernel<Op>, gemm::launch_shape(op.schedule.workers, overlap_previous), call,
                op);
}

}  // namespace hawkeye

#endif
