// Streaming softmax over score tiles in the tensor cores' accumulator layout, where a thread has
// parts of two rows: scores[4j + 2h + c] is row h, column 8j + 2 (lane % 4) + c.
//
// A weight is 2^(score * scale - reference). The reference need not be the row's maximum, since
// BF16 and FP32 share an exponent range: it only has to keep the weights finite, and their sum at 1
// or more. So it is set from the first tile, and later tiles take no maximum and rescale nothing
// unless their sum comes out too large.
#ifndef HAWKEYE_BLOCKS_FLASH_SOFTMAX_H
#define HAWKEYE_BLOCKS_FLASH_SOFTMAX_H

#include <hawkeye/cuda/bf16.h>
#include <hawkeye/cuda/math.h>
#include <hawkeye/cuda/warp.h>
#include <math.h>

namespace hawkeye {

template <int kKeys>
class FlashSoftmax {
 public:
  using Scores = float[kKeys / 2];
  using Weights = uint32_t[kKeys / 16][4];  ///< The A operand of the product with V.

  /// Hides from the thread's first row the columns after `row`, and likewise 8 rows down.
  __device__ static void mask_future(Scores& scores, int row) {
    const int last = row - 2 * (lane_index() % 4);
#pragma unroll
    for (int i = 0; i < kKeys / 2; ++i) {
      if (i / 4 * 8 + i % 2 - i / 2 % 2 * 8 > last) scores[i] = -INFINITY;
    }
  }

  __device__ static float row_max(const Scores& scores, int h) {
    float even = scores[2 * h], odd = scores[2 * h + 1];
#pragma unroll
    for (int j = 1; j < kKeys / 8; ++j) {
      even = fmaxf(even, scores[4 * j + 2 * h]);
      odd = fmaxf(odd, scores[4 * j + 2 * h + 1]);
    }
    return warp_max<4>(fmaxf(even, odd));
  }

  /// Starts new rows. Each needs a finite score in this tile.
  __device__ void first(const Scores& scores, float scale, Weights& weights) {
    first(scores, scale, {row_max(scores, 0), row_max(scores, 1)}, weights);
  }

  /// The same, with the rows' maxima found earlier.
  __device__ void first(const Scores& scores, float scale, float2 maxima, Weights& weights) {
    reference_[0] = maxima.x * scale;
    reference_[1] = maxima.y * scale;
    exponentiate(scores, scale, weights, sum_);
  }

  /// By a whole warp. `output` has the earlier tiles' weighted sum, all of them.
  template <int kOutputs>
  __device__ void next(const Scores& scores, float scale, Weights& weights,
                       float (&output)[kOutputs]) {
    constexpr float kLargestSum = 1 << 20;
    float added[2];
    exponentiate(scores, scale, weights, added);
    if (__any_sync(kAllLanes, added[0] + added[1] > kLargestSum)) [[unlikely]] {
      float shrink[2];
#pragma unroll
      for (int h = 0; h < 2; ++h) {
        const float raised = fmaxf(reference_[h], row_max(scores, h) * scale);
        shrink[h] = exp2_approx(reference_[h] - raised);
        reference_[h] = raised;
        sum_[h] *= shrink[h];
      }
#pragma unroll
      for (int i = 0; i < kOutputs; ++i) output[i] *= shrink[i / 2 % 2];
      exponentiate(scores, scale, weights, added);
    }
#pragma unroll
    for (int h = 0; h < 2; ++h) sum_[h] += added[h];
  }

  /// From now on, scores come without this many bits that their logits have.
  __device__ void shift(float bits) {
#pragma unroll
    for (float& reference : reference_) reference -= bits;
  }

  /// What turns row h's weighted sum into its mean.
  __device__ float normalizer(int h) const { return reciprocal_approx(warp_sum<4>(sum_[h])); }

 private:
  __device__ void exponentiate(const Scores& scores, float scale, Weights& weights,
                               float (&sums)[2]) const {
#pragma unroll
    for (int pair = 0; pair < kKeys / 4; ++pair) {
      const int h = pair % 2;
      const float low = exp2_approx(fmaf(scores[2 * pair], scale, -reference_[h]));
      const float high = exp2_approx(fmaf(scores[2 * pair + 1], scale, -reference_[h]));
      sums[h] = pair < 2 ? low + high : sums[h] + (low + high);
      weights[pair / 4][pair % 4] = pack_bf16(low, high);
    }
  }

  float reference_[2];
  float sum_[2];  // Over this thread's columns only.
};

}  // namespace hawkeye

#endif
