// The consumer side of product/sm90/mainloop.h, and the shared memory that it reads.
#ifndef HAWKEYE_PRODUCT_SM90_CONSUMER_H
#define HAWKEYE_PRODUCT_SM90_CONSUMER_H

#include <hawkeye/pipeline/stages.h>
#include <hawkeye/pipeline/tile_order.h>
#include <hawkeye/product/sm90/epilogue.h>
#include <hawkeye/product/sm90/fp8_growth.h>
#include <hawkeye/sm90/wgmma.h>

namespace hawkeye {
namespace gemm {

constexpr int kConsumerWarps = 8, kStages = 4;

struct Stage {
  uint8_t a[kGemmTileM * kGemmStepBytes];
  uint8_t w[kGemmTileN * kGemmStepBytes];
};

struct Shared {
  Stage stages[kStages];
  uint8_t out[kConsumerWarps][2 * kGemmStoreBytes];
  StageRing<kStages, kConsumerWarps, kGemmCluster> ring;
  Mbarrier pieces_saved;    ///< In a helper, from the consumer warps to the messenger; used once.
  Mbarrier piece_received;  ///< In an owner, from the messenger to the consumers; used once.
  volatile int repeat;      ///< Whether the cluster needs a second pass.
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
      if constexpr (Op::kFp8) {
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

  /// Makes `d` readable.
  __device__ void settle() {
    wgmma_wait<0>();
    fence_registers(d);
  }

  /// After the last step.
  __device__ void complete() {
    settle();
    shared_.ring.release(previous_stage_);
  }

 private:
  Shared& shared_;
  uint64_t a_, w_;
  Ring<kStages> at_;
  uint32_t previous_stage_ = 0;
};

/// One pass of a consumer warp over its cluster's work.
template <typename Op>
class Consumer {
 public:
  /// An FP8 sum leaves the accumulator every `segment` steps.
  __device__ Consumer(const Op& op, Shared& shared, Accumulator<Op>& sum, int segment)
      : op_(op),
        shared_(shared),
        sum_(sum),
        segment_(segment),
        pending_(op, warp_, shared_address(shared.out[warp_])) {}

  /// Returns whether an FP8 sum outgrew the accumulator.
  __device__ bool run(const SplitSchedule& schedule) {
    WorkItem item = schedule.item(cluster_index(), 0);
    for (int position = 1;; ++position) {
      left_ = (Op::kFp8 ? min(segment_, item.steps) : item.steps) - 1;
      const float first_squares = item.kind == WorkItem::kDone ? 0 : start();
      send_pending(item);
      if (item.kind == WorkItem::kDone) break;
      const WorkItem next = schedule.item(cluster_index(), position);
      const auto [row, column] = corner(op_, item.tile);
      pending_.aim(row, item.kind == WorkItem::kPiece ? op_.columns : column);
      if (Op::kFp8) pending_.growth.expect(first_squares, op_.steps);
      finish(item);
      unsaved_ = item.kind == WorkItem::kPiece ? schedule.split_index(item.tile) : -1;
      item = next;
    }
    sum_.settle();  // Nothing is in flight, but ptxas cannot tell.
    return outgrown_;
  }

 private:
  __device__ void step_if_any() {
    if (left_-- > 0) sum_.step(false);
  }

  /// Starts an item. For FP8, returns this thread's sum of squares after one step.
  __device__ float start() {
    sum_.step(true);
    if (!Op::kFp8) return 0;
    const int extra = min(warp_ / 4, left_);  // So that the warpgroups pause in turn.
    sum_.more_steps(extra);
    left_ -= extra;
    sum_.settle();
    return sum_of_squares(sum_.d) * (extra ? 0.5f : 1);
  }

  /// Sends the previous item's result on its way, a little with each step of this one.
  __device__ void send_pending(const WorkItem& item) {
    constexpr int kSaveSlices = 8;
    if (!pending_.empty()) {
#pragma unroll
      for (int slice = 0; slice < Op::kOutColumns / 16; ++slice) {
        step_if_any();
        pending_.store(slice);
      }
      outgrown_ |= Op::kFp8 && pending_.growth.exceeded();
    } else if (unsaved_ >= 0) {
#pragma unroll
      for (int slice = 0; slice < kGemmSlices; slice += kSaveSlices) {
        step_if_any();
        pending_.save(piece(op_, unsaved_), slice, kSaveSlices);
      }
      if (item.kind != WorkItem::kPiece) shared_.pieces_saved.arrive();
    }
  }

  /// Runs the item's other steps, and leaves its result pending.
  __device__ void finish(const WorkItem& item) {
    constexpr int kLastSteps = 3;  // They hide reading a piece. Fewer than kStages.
    const bool helped = item.kind == WorkItem::kRest, segmented = Op::kFp8 && item.steps > segment_;
    sum_.more_steps(left_ - kLastSteps);
    if (helped) {
      shared_.piece_received.wait(0);
      pending_.load(piece(op_, op_.schedule.split_index(item.tile)));
    } else {
      pending_.clear();
    }
    sum_.more_steps(min(left_, kLastSteps));

    for (int step = segment_; segmented && step < item.steps; step += segment_) {
      sum_.settle();
      pending_.carry(sum_.d);
      fence_registers(sum_.d);
      sum_.more_steps(min(segment_, item.steps - step));
    }
    sum_.complete();
    if (helped || segmented) {
      pending_.add(sum_.d);
    } else {
      pending_.set(sum_.d);
    }
  }

  const Op& op_;
  Shared& shared_;
  Accumulator<Op>& sum_;
  const int segment_;
  const int warp_ = warp_index() - 4;
  PendingRows<Op> pending_;
  int left_ = 0;      ///< Steps of the item's first segment that have not started.
  int unsaved_ = -1;  ///< Which piece is pending, if one is.
  bool outgrown_ = false;
};

}  // namespace gemm

}  // namespace hawkeye

#endif
