// The warpgroups of the Hopper product (product/sm90/mainloop.h) that multiply.
#ifndef HAWKEYE_PRODUCT_SM90_CONSUMER_H
#define HAWKEYE_PRODUCT_SM90_CONSUMER_H

#include <hawkeye/product/sm90/fp8_growth.h>
#include <hawkeye/product/sm90/held.h>
#include <hawkeye/sm90/wgmma.h>

namespace hawkeye::families::product::sm90 {

/// A warpgroup's accumulator, and its place in the ring.
template <typename Config, int kWidth>
class Accumulator {
 public:
  float d[kWidth / 2];

  __device__ Accumulator(Shared<Config::kCluster>& shared, int consumer)
      : shared_(shared),
        a_(describe<kAMajor>(shared.stages[0].a + consumer * kPanelBytes)),
        w_(describe<kWMajor>(shared.stages[0].w)) {}

  /// Starts one step, and frees the stage of the one before. The first step overwrites `d`.
  __device__ __forceinline__ void step(bool first) {
    const uint32_t offset = at_.stage * (sizeof(Stage) / 16);
    shared_.ring.wait_full(at_);
    wgmma_fence();
#pragma unroll
    for (int k = 0; k < kStepBytes / 32; ++k) {
      const uint64_t a = a_ + offset + k * pace(kAMajor), w = w_ + offset + k * pace(kWMajor);
      if constexpr (Config::kFp8) {
        wgmma_e4m3(d, a, w, !first || k > 0);
      } else if constexpr (kSame<typename Config::Operand, f16>) {
        wgmma_f16<kAMajor, kWMajor>(d, a, w, !first || k > 0);
      } else {
        wgmma_bf16<kAMajor, kWMajor>(d, a, w, !first || k > 0);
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

  __device__ __forceinline__ void more_steps(int count) {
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
  static constexpr Major kAMajor = Config::kADepthFirst ? Major::kMN : Major::kK;
  static constexpr Major kWMajor = Config::kWDepthFirst ? Major::kMN : Major::kK;

  template <Major kMajor>
  __device__ static uint64_t describe(const uint8_t* operand) {
    return kMajor == Major::kK ? descriptor_k_major(shared_address(operand))
                               : descriptor_mn_major(shared_address(operand), kPanelBytes);
  }

  /// What moves a descriptor on to the next wgmma.
  __device__ static constexpr int pace(Major major) {
    return (major == Major::kK ? 32 : 16 * kStepBytes) / 16;
  }

  Shared<Config::kCluster>& shared_;
  uint64_t a_, w_;
  Ring<kStages> at_;
  uint32_t previous_stage_ = 0;
};

template <typename Config, int kWidth>
class Consumer {
 public:
  __device__ Consumer(const Tiling& tiling, Shared<Config::kCluster>& shared, int warp)
      : tiling_(tiling),
        shared_(shared),
        index_(warp / 4),
        sum_(shared, index_),
        held_(shared.staging[index_][0], warp) {}

  /// One pass over the cluster's work. Returns whether an FP8 sum outgrew the accumulator.
  __device__ __forceinline__ bool run(bool first_pass) {
    const int segment = first_pass ? kFp8LongSegment : kFp8ShortSegment;
    bool outgrown = false;
    WorkItem item = tiling_.item(Config::worker(), 0, first_pass);
    for (int position = 1; item.kind != WorkItem::kDone; ++position) {
      const bool helped = item.kind == WorkItem::kRest;
      const bool segmented = Config::kFp8 && item.steps > segment;
      left_ = (segmented ? segment : item.steps) - 1;
      const Fp8Growth growth = start();
      const WorkItem next = tiling_.item(Config::worker(), position, first_pass);
      take_steps(left_ / 2);  // So the epilogue has as long for each half.
      pass_on(item);
      if (helped || segmented) start_from(helped, item.tile);
      take_steps(left_);
      if constexpr (Config::kFp8) run_segments(segment, item.steps);
      take_staging();
      sum_.complete();
      const float squares = helped || segmented ? held_.template set<true>(sum_.d)
                                                : held_.template set<false>(sum_.d);
      if (item.kind == WorkItem::kPiece) {
        waiting_ = item.tile;
      } else {
        give_staging();
        waiting_ = Held::kHasSecondHalf ? kSecondHalf : kNothing;
        outgrown |= Config::kFp8 && growth.exceeded(squares);
      }
      item = next;
    }
    pass_on(item);
    return outgrown;
  }

 private:
  using Held = HeldSums<Config, kWidth>;
  static constexpr int kNothing = -1, kSecondHalf = -2;

  __device__ Piece& piece(int tile) const {
    return tiling_.piece<Config>(tiling_.schedule.split_index(tile));
  }

  __device__ __forceinline__ void take_steps(int count) {
    count = max(0, min(count, left_));
    sum_.more_steps(count);
    left_ -= count;
  }

  /// Starts an item. For FP8, measures its sums early on.
  __device__ __forceinline__ Fp8Growth start() {
    sum_.step(true);
    Fp8Growth growth;
    if constexpr (Config::kFp8) {
      const int extra = min(index_, left_);  // So that the warpgroups pause in turn.
      take_steps(extra);
      sum_.settle();
      growth.expect(sum_of_squares(sum_.d) * (extra ? 0.5f : 1), tiling_.schedule.steps);
    }
    return growth;
  }

  __device__ void take_staging() {
    if (!has_staging_) StagingTurns::wait_free(index_);
    has_staging_ = true;
  }

  __device__ void give_staging() {
    StagingTurns::mark_filled();
    has_staging_ = false;
  }

  /// During `item`, sends on what is still held of the one before.
  __device__ __forceinline__ void pass_on(const WorkItem& item) {
    if (waiting_ == kSecondHalf) {
      take_staging();
      held_.stage(1);
      give_staging();
    } else if (waiting_ != kNothing) {
      held_.save(piece(waiting_));
      if (item.kind != WorkItem::kPiece) shared_.pieces_saved.arrive();
    }
    waiting_ = kNothing;
  }

  /// Holds what the accumulator will be added to: a helper's piece, or zeros.
  __device__ __forceinline__ void start_from(bool helped, int tile) {
    constexpr int kLastSteps = 3;  // They hide reading a piece. Fewer than kStages.
    take_steps(left_ - kLastSteps);
    take_staging();
    if (!helped) return held_.clear();
    shared_.piece_received.wait(0);
    held_.load(piece(tile), 0);
    take_steps(1);
    held_.stage(0);
    held_.load(piece(tile), 1);
  }

  /// The steps after the first segment. An FP8 sum leaves the accumulator before each further one.
  __device__ __forceinline__ void run_segments(int segment, int steps) {
    for (int step = segment; step < steps; step += segment) {
      sum_.settle();
      held_.carry(sum_.d, steps);
      fence_registers(sum_.d);
      sum_.more_steps(min(segment, steps - step));
    }
  }

  const Tiling& tiling_;
  Shared<Config::kCluster>& shared_;
  const int index_;
  Accumulator<Config, kWidth> sum_;
  Held held_;
  int left_ = 0;            ///< Steps of the item's first segment that have not started.
  int waiting_ = kNothing;  ///< What is still held of the last item. For a piece, its tile.
  bool has_staging_ = false;
};

}  // namespace hawkeye::families::product::sm90

#endif
