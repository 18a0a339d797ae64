// The Hopper matrix product behind the reference kernels: out[M, N] = A[M, K] W[N, K]^T in BF16.
//
// A persistent block has one producer thread, which fills a ring of stages by TMA, and two consumer
// warpgroups, which each own 64 rows of a 128x256 tile. Two blocks form a cluster on vertically
// adjacent tiles; each loads half of the W tile and multicasts it to both. The epilogue overlaps
// the next tile (gemm_epilogue_sm90.h), and idle clusters help with the last round
// (split_schedule.h).
//
// An op derives from Gemm (gemm_op_sm90.h), hides the hooks that it changes, and calls launch_gemm.
#ifndef HAWKEYE_BLOCKS_GEMM_SM90_H
#define HAWKEYE_BLOCKS_GEMM_SM90_H

#include <hawkeye/blocks/gemm_epilogue_sm90.h>
#include <hawkeye/blocks/multicast_stages.h>
#include <hawkeye/blocks/tile_order.h>
#include <hawkeye/sm90/wgmma.h>

namespace hawkeye {
namespace gemm {

constexpr int kThreads = 3 * kWarpgroupThreads, kConsumerWarps = 8, kStages = 4;

struct Stage {
  uint8_t a[kGemmTileM * kGemmStepBytes];
  uint8_t w[kGemmTileN * kGemmStepBytes];
};

struct Shared {
  Stage stages[kStages];
  uint8_t out[kConsumerWarps][2 * kGemmStoreBytes];
  MulticastStages<kStages, kGemmCluster, kConsumerWarps> ring;
  Mbarrier pieces_saved;    ///< In a helper, from the consumer warps to the messenger; used once.
  Mbarrier piece_received;  ///< In an owner, from the messenger to the consumers; used once.
};

__device__ inline int cluster_index() { return blockIdx.x / kGemmCluster; }
__device__ inline int rank() { return blockIdx.x % kGemmCluster; }

/// Where this block's part of a cluster's tile starts in the output.
template <typename Op>
__device__ inline TilePosition corner(const Op& op, int tile) {
  const auto [row, column] = banded_tile<Op::kConfig.band>(
      tile, ceil_div(op.rows, kGemmCluster * kGemmTileM), ceil_div(op.columns, Op::kOutColumns));
  return {(row * kGemmCluster + rank()) * kGemmTileM, column * Op::kOutColumns};
}

template <typename Op>
__device__ inline GemmPiece& piece(const Op& op, int split_index) {
  return op.pieces[split_index * kGemmCluster + rank()];
}

template <typename Op>
__device__ inline void produce(const Op& op, Shared& shared) {
  Ring<kStages> at;
  for (int position = 0;; ++position) {
    const WorkItem item = op.schedule.item(cluster_index(), position);
    if (item.kind == WorkItem::kDone) break;
    const auto [row, column] = corner(op, item.tile);
    const auto w = op.w_rows(column, rank());
    // Every other round runs backwards along K, to start on what the last one left in L2.
    const bool backwards = item.tile / op.schedule.workers % 2;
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
  shared.ring.drain(at);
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

/// A warpgroup's accumulator, and its place in the ring.
template <typename Op>
class Accumulator {
 public:
  float d[kGemmTileN / 2];

  __device__ Accumulator(Shared& shared, int first_row)
      : shared_(shared),
        a_(descriptor_k_major(shared_address(shared.stages[0].a) + first_row * kGemmStepBytes)),
        w_(descriptor_k_major(shared_address(shared.stages[0].w))) {}

  /// Starts one step, and frees the stage of the one before. The first step overwrites `d`.
  __device__ void step(bool first) {
    const uint32_t offset = at_.stage * (sizeof(Stage) / 16);
    shared_.ring.wait_full(at_);
    wgmma_fence();
#pragma unroll
    for (int k = 0; k < kGemmStepBytes / 16; k += 2) {
      if constexpr (Op::kConfig.element_bytes == 1) {
        wgmma_e4m3(d, a_ + offset + k, w_ + offset + k, !first || k > 0);
      } else {
        wgmma_bf16(d, a_ + offset + k, w_ + offset + k, !first || k > 0);
      }
    }
    wgmma_commit();
    if (!first) {
      wgmma_wait<1>();
      shared_.ring.release(previous_stage_);
    }
    previous_stage_ = at_.stage;
    at_.advance();
  }

  __device__ void more_steps(int count) {
#pragma unroll 1
    for (int i = 0; i < count; ++i) step(false);
  }

  __device__ void complete() {
    wgmma_wait<0>();
    fence_registers(d);
    shared_.ring.release(previous_stage_);
  }

 private:
  Shared& shared_;
  uint64_t a_, w_;
  Ring<kStages> at_;
  uint32_t previous_stage_ = 0;
};

template <typename Op>
__device__ inline void consume(const Op& op, Shared& shared) {
  constexpr int kSegment = Op::kConfig.segment_steps, kSlices = Op::kOutColumns / 16;
  constexpr int kPieceLeadSteps = 3;  // Enough to hide reading a piece.
  constexpr int kSaveSlices = 8;
  const int warp = warp_index() - 4;
  Accumulator<Op> sum(shared, warp / 4 * 64);
  PendingRows<Op> pending(op, warp, shared_address(shared.out[warp]));

  int unsaved = -1;  // Which piece is pending, if one is.
  WorkItem item = op.schedule.item(cluster_index(), 0);
  for (int position = 1; item.kind != WorkItem::kDone; ++position) {
    int left = (kSegment ? min(kSegment, item.steps) : item.steps) - 1;
    sum.step(true);
    if (!pending.empty()) {
#pragma unroll
      for (int slice = 0; slice < kSlices; ++slice, --left) {
        const auto fetched = pending.fetch(slice);
        if (left > 0) sum.step(false);
        pending.store(slice, fetched);
      }
    } else if (unsaved >= 0) {
#pragma unroll
      for (int slice = 0; slice < kGemmSlices; slice += kSaveSlices, --left) {
        if (left > 0) sum.step(false);
        pending.save(piece(op, unsaved), slice, kSaveSlices);
      }
      if (item.kind != WorkItem::kPiece) shared.pieces_saved.arrive();
    }
    const WorkItem next = op.schedule.item(cluster_index(), position);
    const auto [row, column] = corner(op, item.tile);
    pending.aim(row, item.kind == WorkItem::kPiece ? op.columns : column);

    if (item.kind == WorkItem::kRest) {
      sum.more_steps(left - kPieceLeadSteps);
      shared.piece_received.wait(0);
      pending.load(piece(op, op.schedule.split_index(item.tile)));
      sum.more_steps(min(left, kPieceLeadSteps));
      sum.complete();
      pending.add(sum.d);
    } else {
      sum.more_steps(left);
      sum.complete();
      pending.set(sum.d);
    }
    for (int done = kSegment; kSegment > 0 && done < item.steps; done += kSegment) {
      sum.step(true);
      sum.more_steps(min(kSegment, item.steps - done) - 1);
      sum.complete();
      pending.add(sum.d);
    }
    unsaved = item.kind == WorkItem::kPiece ? op.schedule.split_index(item.tile) : -1;
    item = next;
  }
  if (unsaved >= 0) {
    pending.save(piece(op, unsaved), 0, kGemmSlices);
    shared.pieces_saved.arrive();
  }
  pending.store_all();
}

/// For every thread. Returns once the barriers are ready and the previous kernel has ended.
template <typename Op>
__device__ inline Shared& set_up(const Op& op) {
  Shared& shared = dynamic_shared<Shared>();
  if (threadIdx.x == 0) {
    shared.ring.init();
    shared.pieces_saved.init(32 * kConsumerWarps);
    shared.piece_received.init(1);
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
    if (warp == 0 && elect_one()) produce(op, shared);
    if (warp == 1) pass_pieces(op, shared);
  } else {
    setmaxnreg_increase<232>();
    consume(op, shared);
  }
}

template <typename Op>
__global__ void __launch_bounds__(kThreads, 1) kernel(const __grid_constant__ Op op) {
  grid_launch_dependents();
  Shared& shared = set_up(op);
  if (op.wanted()) run(op, shared);
}

template <typename Op>
SplitSchedule plan(int64_t m, int64_t n, int64_t k, bool may_split) {
  const LaunchShape shape{
      .block = kThreads, .shared_bytes = sizeof(Shared), .cluster = kGemmCluster};
  const int clusters = max(1, resident_blocks(kernel<Op>, shape) / kGemmCluster);
  const int tiles = ceil_div(m, kGemmCluster * kGemmTileM) * ceil_div(n, Op::kOutColumns);
  // An owner needs its piece after one segment; with no earlier round it would wait for all of it.
  const bool in_time = tiles > clusters || Op::kConfig.segment_steps == 0;
  return SplitSchedule::plan(tiles, k / Op::kStepK, clusters,
                             Op::kConfig.split && may_split && in_time);
}

}  // namespace gemm

/// The room that launch_gemm can use for pieces.
template <typename Op>
size_t gemm_workspace(int64_t m, int64_t n, int64_t k) {
  if (!Op::serves(m, n, k)) return 0;
  return gemm::plan<Op>(m, n, k, true).split_tiles() * kGemmCluster * sizeof(GemmPiece);
}

/// `workspace` has gemm_workspace bytes, or is null: then no tile is split. With
/// `overlap_previous`, the set-up runs beside the kernel that prepares the operands.
template <typename Op>
int launch_gemm(Op op, const hawkeye_call* call, void* workspace, bool overlap_previous = false) {
  op.schedule =
      gemm::plan<Op>(op.rows, op.columns, int64_t{op.steps} * Op::kStepK, workspace != nullptr);
  op.pieces = static_cast<GemmPiece*>(workspace);
  const LaunchShape shape{kGemmCluster * op.schedule.workers, gemm::kThreads, sizeof(gemm::Shared),
                          kGemmCluster, overlap_previous};
  return launch(gemm::kernel<Op>, shape, call, op);
}

}  // namespace hawkeye

#endif
