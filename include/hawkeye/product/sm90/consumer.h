// The warpgroups of the Hopper product (product/sm90/mainloop.h) that multiply.
#ifndef HAWKEYE_PRODUCT_SM90_CONSUMER_H
#define HAWKEYE_PRODUCT_SM90_CONSUMER_H

#include <hawkeye/product/sm90/fp8_growth.h>
#include <hawkeye/product/sm90/held.h>
#include <hawkeye/sm90/wgmma.h>

namespace hawkeye::families::product::sm90 {

/// A descriptor's address is in its low word, and never carries.
__device__ inline uint64_t moved(uint64_t descriptor, uint32_t by) {
  return descriptor >> 32 << 32 | (static_cast<uint32_t>(descriptor) + by);
}

/// A warpgroup's accumulator, and its place in the ring.
template <typename Config, int kWidth>
class Accumulator {
 public:
  float d[kWidth / 2];

  __device__ Accumulator(Shared<Config::kCluster>& shared, int consumer, Position& at)
      : shared_(shared),
        a_(describe<kAMajor>(shared.stages + consumer * kPanelBytes)),
        w_(describe<kWMajor>(shared.stages + kTileRows * kStepBytes)),
        at_(at) {}

  /// Starts one step, and frees the stage of the one before. The first step overwrites `d`.
  __device__ __forceinline__ void step(bool first) {
    const uint32_t offset = at_.stage * (stage_bytes(kWidth) / 16);
    shared_.ring.wait_full(at_);
    wgmma_fence();
#pragma unroll
    for (int k = 0; k < kStepBytes / 32; ++k) {
      const uint64_t a = moved(a_, offset + k * pace(kAMajor)),
                     w = moved(w_, offset + k * pace(kWMajor));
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
    at_.advance(stage_count(kWidth));
  }

  __device__ __forceinline__ void more_steps(int count) {
#pragma unroll 1
    for (int i = 0; i < count; ++i) step(false);
  }

  /// Frees stages unread.
  __device__ __forceinline__ void skip_steps(int count) {
#pragma unroll 1
    for (int i = 0; i < count; ++i, at_.advance(stage_count(kWidth))) {
      shared_.ring.wait_full(at_);
      shared_.ring.release(at_.stage);
    }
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
  Position& at_;
  uint32_t previous_stage_ = 0;
};

/// What a consumer warp keeps through all passes, whatever the width.
struct ConsumerState {
  int warp;  ///< Among the consumers'.
  Slots slots;
  Position at;
  bool has_staging = false;
  bool outgrown = false;  ///< Whether an FP8 sum outgrew the accumulator.
};

/// One pass of a consumer warp over its cluster's work.
template <typename Config, int kWidth>
class Consumer {
 public:
  __device__ Consumer(const Tiling& tiling, Shared<Config::kCluster>& shared, ConsumerState& state)
      : tiling_(tiling),
        shared_(shared),
        state_(state),
        sum_(shared, state.warp / 4, state.at),
        held_(state.slots) {}

  /// Returns whether it still holds its last tile, which the epilogue warps do not expect.
  __device__ __forceinline__ bool run(bool first_pass) {
    WorkItem item = tiling_.item(Config::worker(), 0, first_pass);
    uint32_t idle = 0;
    for (int position = 0; item.kind != WorkItem::kDone; ++position, idle >>= 1) {
      if (kMayIdle && position % 32 == 0) idle = find_idle(position);
      WorkItem next;
      const auto look_ahead = [&] __attribute__((always_inline)) {
        next = tiling_.item(Config::worker(), position + 1, first_pass);
      };
      bool outgrown = false;
      if (idle % 2) {
        look_ahead();
        sit_out(item);
      } else {
        outgrown = sum_up(item, first_pass, look_ahead);
      }
      if (item.kind == WorkItem::kPiece) {
        if constexpr (Config::kFp8) spoil_piece(outgrown);
        waiting_ = item.tile;
      } else {
        state_.outgrown |= outgrown;
        if (next.kind == WorkItem::kDone) return true;
        give_staging();
        waiting_ = Held::kHasSecondHalf ? kSecondHalf : kNothing;
      }
      item = next;
    }
    if (waiting_ >= 0) save_piece(WorkItem::kDone);
    return false;
  }

 private:
  using Held = HeldSums<Config, kWidth>;
  static constexpr int kNothing = -1, kSecondHalf = -2;
  static constexpr bool kMayIdle = !Config::kFp8;

  /// A bit for each of the next items, set if none of this warpgroup's rows in it is wanted.
  /// Multiplying those would only cost power.
  __device__ __forceinline__ uint32_t find_idle(int first) const {
    const WorkItem item = tiling_.item(Config::worker(), first + lane_index(), true);
    const int above = state_.warp / 4 * (kTileRows / kConsumers);
    return __ballot_sync(kAllLanes,
                         item.kind != WorkItem::kDone &&
                             tiling_.rows_in<Config>(tiling_.locate<Config>(item.tile)) <= above);
  }

  __device__ __forceinline__ void sit_out(const WorkItem& item) {
    sum_.skip_steps(item.steps / 2);
    pass_on(item.kind);
    sum_.skip_steps(item.steps - item.steps / 2);
    if (is_staggered(item)) let_first_lead(state_.warp / 4);
    take_staging();
  }

  /// The leader must not get a whole item ahead.
  __device__ static bool is_staggered(const WorkItem& item) {
    return !Config::kFp8 && item.steps > kMostStages && item.kind != WorkItem::kRest;
  }

  /// The first warpgroup ends early, so that each multiplies while the other rounds its sums.
  __device__ __forceinline__ void take_last_steps(const WorkItem& item) {
    constexpr int kLag = 2;
    const int consumer = state_.warp / 4;
    if (is_staggered(item)) {
      take_steps(left_ - consumer * kLag);
      let_first_lead(consumer);
    }
    take_steps(left_);
  }

  /// Leaves an item's sums held. Returns whether they outgrew the accumulator.
  __device__ __forceinline__ bool sum_up(const WorkItem& item, bool first_pass, auto meanwhile) {
    const int segment = first_pass ? kFp8LongSegment : kFp8ShortSegment;
    const bool helped = item.kind == WorkItem::kRest;
    const bool segmented = Config::kFp8 && item.steps > segment;
    left_ = (segmented ? segment : item.steps) - 1;
    sum_.step(true);
    summed_ = 1;
    meanwhile();
    if constexpr (Config::kFp8) watch_.expect(first_squares());
    take_steps((left_ + 1) / 2);  // So the epilogue has as long for each half.
    pass_on(item.kind);
    if (helped || segmented) start_from(helped, item.tile);
    take_last_steps(item);
    if constexpr (Config::kFp8) run_segments(segment, item.steps);
    take_staging();
    sum_.complete();
    const float squares =
        helped || segmented ? held_.template set<true>(sum_.d) : held_.template set<false>(sum_.d);
    return Config::kFp8 && watch_.exceeded(squares, tiling_.schedule.steps);
  }

  __device__ Piece& piece(int tile) const {
    return tiling_.piece<Config>(tiling_.schedule.split_index(tile));
  }

  __device__ __forceinline__ void take_steps(int count) {
    count = max(0, min(count, left_));
    watched_steps(count);
    left_ -= count;
  }

  /// The warpgroups look in turn, so that one of them keeps the tensor cores busy.
  __device__ __forceinline__ void watched_steps(int count) {
    if constexpr (!Config::kFp8) {
      sum_.more_steps(count);
    } else {
#pragma unroll 1
      while (count > 0) {
        const int phase = (summed_ + kFp8StepsPerLook - state_.warp / 4) % kFp8StepsPerLook;
        if (phase == 0 && summed_ > 1) {
          sum_.settle();
          float squares[] = {sum_of_squares(sum_.d)};
          fence_registers(squares);
          watch_.look(squares[0], summed_);
        }
        const int steps = min(count, kFp8StepsPerLook - phase);
        sum_.more_steps(steps);
        summed_ += steps;
        count -= steps;
      }
    }
  }

  /// Only its owner can compute a tile again. An infinite sum in the piece makes it do so.
  __device__ __forceinline__ void spoil_piece(bool outgrown) {
    constexpr uint32_t kInfinities = 0x7f807f80;
    if (__any_sync(kAllLanes, outgrown)) {
      const uint32_t pairs[4] = {kInfinities, kInfinities, kInfinities, kInfinities};
      stmatrix_x4(state_.slots.address(0), pairs);
    }
  }

  /// For FP8, after an item's first step: this thread's sum of squares for one step.
  __device__ __forceinline__ float first_squares() {
    const int extra = min(state_.warp / 4, left_);  // So that the warpgroups pause in turn.
    sum_.more_steps(extra);
    left_ -= extra;
    summed_ += extra;
    sum_.settle();
    float squares[] = {sum_of_squares(sum_.d) * (extra ? 0.5f : 1)};
    fence_registers(squares);  // Or it is summed where it is used, from a copy of the accumulator.
    return squares[0];
  }

  __device__ void take_staging() {
    if (!state_.has_staging) StagingTurns::wait_free(state_.warp / 4);
    state_.has_staging = true;
  }

  __device__ void give_staging() {
    StagingTurns::mark_filled();
    state_.has_staging = false;
  }

  __device__ __forceinline__ void save_piece(WorkItem::Kind current) {
    held_.save(piece(waiting_));
    if (current != WorkItem::kPiece) shared_.pieces_saved.arrive();
  }

  /// During an item of this kind, sends on what is still held of the one before.
  __device__ __forceinline__ void pass_on(WorkItem::Kind current) {
    if (waiting_ == kSecondHalf) {
      take_staging();
      held_.stage(1);
      give_staging();
    } else if (waiting_ != kNothing) {
      save_piece(current);
    }
    waiting_ = kNothing;
  }

  /// Holds what the accumulator will be added to: a helper's piece, or zeros.
  __device__ __forceinline__ void start_from(bool helped, int tile) {
    constexpr int kLastSteps = 3;  // They hide reading a piece. Fewer than the stages.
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
      summed_ = 0;
      watched_steps(min(segment, steps - step));
    }
  }

  const Tiling& tiling_;
  Shared<Config::kCluster>& shared_;
  ConsumerState& state_;
  Accumulator<Config, kWidth> sum_;
  Held held_;
  Fp8Watch watch_;
  int summed_ = 0;          ///< Steps that the accumulator holds or has started.
  int left_ = 0;            ///< Steps of the item's first segment that have not started.
  int waiting_ = kNothing;  ///< What is still held of the last item. For a piece, its tile.
};

}  // namespace hawkeye::families::product::sm90

#endif
