// The warpgroups of the loop for few rows (mainloop.h) that multiply. FP8 sums leave the unit's
// short accumulator every 256 products.
#ifndef HAWKEYE_PRODUCT_SM90_FEW_ROWS_MULTIPLIER_H
#define HAWKEYE_PRODUCT_SM90_FEW_ROWS_MULTIPLIER_H

#include <hawkeye/product/sm90/few_rows/plan.h>
#include <hawkeye/product/sm90/fp8_growth.h>
#include <hawkeye/sm90/wgmma.h>

namespace hawkeye::families::product::sm90::few_rows {

/// One warpgroup's panel times A. Sums are in the layout of wgmma.h, whose rows are the results'
/// columns.
template <typename Shape, typename Format = typename Shape::Format>
class Multiplier {
 public:
  using Sums = float[Shape::kRows / 2];

  __device__ Multiplier(Shared<Shape>& shared, int stages, int steps)
      : shared_(shared), stages_(stages), left_(steps) {
    const uint32_t first = shared_address(shared.stages());
    const uint32_t panel = first + warpgroup_index() * kPanelBytes;
    w_ = Shape::kWDepthFirst ? descriptor_mn_major(panel, kPanelBytes) : descriptor_k_major(panel);
    a_ = Shape::kComputesA ? descriptor_k_major<Swizzle::kNone>(
                                 shared_address(shared.computed_a(stages)), 16 * Shape::kRunPitch)
                           : descriptor_k_major(first + Shape::kAOffset);
  }

  __device__ __forceinline__ void run(Sums& sums) {
    if constexpr (kSame<typename Shape::Operand, e4m3>) {
      Sums part;
#pragma unroll
      for (float& sum : sums) sum = 0;
#pragma unroll 1
      while (left_ > 0) {
        add_steps(part, kFp8ShortSegment);
#pragma unroll
        for (int i = 0; i < Shape::kRows / 2; ++i) sums[i] += part[i];
      }
    } else {
      add_steps(sums, left_);
    }
  }

 private:
  static constexpr Major kWMajor = Shape::kWDepthFirst ? Major::kMN : Major::kK;
  static constexpr bool kIsBusy = Shape::kRows > 64;

  /// Overwrites `d` with the sums of up to `count` steps, and at least one.
  __device__ __forceinline__ void add_steps(Sums& d, int count) {
    const int end = max(left_ - count, 0);
    uint32_t stage = start_step(d, false);
#pragma unroll 1
    while (left_ > end) {
      // Where memory is the limit, a stage is freed as soon as can be.
      const uint32_t done = stage;
      if constexpr (kIsBusy) stage = start_step(d, true);
      wgmma_wait<kIsBusy>();
      shared_.ring.release(done);
      if constexpr (!kIsBusy) stage = start_step(d, true);
    }
    wgmma_wait<0>();
    fence_registers(d);
    shared_.ring.release(stage);
  }

  /// Returns its stage.
  __device__ __forceinline__ uint32_t start_step(Sums& d, bool adds) {
    const uint32_t stage = at_.stage, offset = stage * (Shape::kStageBytes / 16);
    --left_;
    shared_.ring.wait_full(at_);
    wgmma_fence();
#pragma unroll
    for (int k = 0; k < kStepBytes / 32; ++k) {
      const uint64_t w = w_ + (offset + k * (Shape::kWDepthFirst ? kStepBytes : 2));
      const uint64_t a = a_ + (Shape::kComputesA ? 2 * k * Shape::kRunPitch : offset + 2 * k);
      if constexpr (kSame<typename Shape::Operand, e4m3>) {
        wgmma_e4m3(d, w, a, adds || k > 0);
      } else if constexpr (kSame<typename Shape::Operand, f16>) {
        wgmma_f16<kWMajor>(d, w, a, adds || k > 0);
      } else {
        wgmma_bf16<kWMajor>(d, w, a, adds || k > 0);
      }
    }
    wgmma_commit();
    if constexpr (Shape::kComputesA) a_ += kStepBytes / 16 * Shape::kRunPitch;
    at_.advance(stages_);
    return stage;
  }

  Shared<Shape>& shared_;
  int stages_;
  int left_;  ///< Steps that have not started.
  uint64_t w_, a_;
  Position at_;
};

}  // namespace hawkeye::families::product::sm90::few_rows

#endif
