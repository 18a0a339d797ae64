// Streaming softmax over score tiles in the tensor cores' accumulator layout, where a thread has
// parts of two rows: scores[4j + 2h + c] is row h, column 8j + 2 (lane % 4) + c.
//
// A weight is 2^((score - reference) * scale). The reference need not be the row's maximum: it only
// has to keep the weights within their type, and their sum at 1 or more. So it is set from the
// first tile, and later tiles take no maximum and rescale nothing unless their sum comes out too
// large. While a warp has a row with a huge reference, or with nothing visible yet, it takes every
// maximum.
#ifndef HAWKEYE_ATTENTION_SOFTMAX_H
#define HAWKEYE_ATTENTION_SOFTMAX_H

#include <hawkeye/cuda/bf16.h>
#include <hawkeye/cuda/math.h>
#include <hawkeye/cuda/warp.h>
#include <hawkeye/hooks/element.h>
#include <math.h>

namespace hawkeye::families::attention {

/// A whole warp calls each method together. `scale` is positive.
template <typename Weight, int kKeys>
class Softmax {
 public:
  static constexpr int kFragments = kKeys / 16;
  using Scores = float[kKeys / 2];
  using Weights = uint32_t[kFragments][4];  ///< The A operand of the product with V.

  /// Hides from the thread's two rows the columns after these.
  __device__ static void mask_after(Scores& scores, int upper_last, int lower_last) {
    const int last[] = {upper_last - 2 * (lane_index() % 4), lower_last - 2 * (lane_index() % 4)};
#pragma unroll
    for (int i = 0; i < kKeys / 2; ++i) {
      if (i / 4 * 8 + i % 2 > last[i / 2 % 2]) scores[i] = -INFINITY;
    }
  }

  /// Hides from the thread's first row the columns after `row`, and likewise 8 rows down.
  __device__ static void mask_future(Scores& scores, int row) { mask_after(scores, row, row + 8); }

  __device__ static float row_max(const Scores& scores, int h) {
    float even = scores[2 * h], odd = scores[2 * h + 1];
#pragma unroll
    for (int j = 1; j < kKeys / 8; ++j) {
      even = fmaxf(even, scores[4 * j + 2 * h]);
      odd = fmaxf(odd, scores[4 * j + 2 * h + 1]);
    }
    return warp_max<4>(fmaxf(even, odd));
  }

  /// Starts new rows.
  __device__ void first(const Scores& scores, float scale, Weights& weights) {
    first(scores, scale, {row_max(scores, 0), row_max(scores, 1)}, weights);
  }

  /// The same, with the rows' maxima found earlier.
  __device__ void first(const Scores& scores, float scale, float2 maxima, Weights& weights) {
    constexpr float kLowest = -0x1.fffffep127f;  // A reference of -inf would make weights NaN.
    weigh_from({fmaxf(maxima.x, kLowest), fmaxf(maxima.y, kLowest)}, scores, scale, weights);
    sum_[0] = added_[0];
    sum_[1] = added_[1];
  }

  /// `output` has the earlier tiles' weighted sum, all of them.
  template <int kOutputs>
  __device__ void next(const Scores& scores, float scale, Weights& weights,
                       float (&output)[kOutputs]) {
    weigh(scores, scale, weights);
    settle(scores, scale, weights, output);
  }

  /// `next` in pieces: weigh fragments kFrom to kTo, in order from 0, and then settle.
  template <int kFrom = 0, int kTo = kFragments>
  __device__ void weigh(const Scores& scores, float scale, Weights& weights) {
    exponentiate<kFrom, kTo>(scores, weights, [&](float score, int h) {
      return fmaf(score, scale, -scaled_reference_[h]);
    });
  }

  template <int kOutputs>
  __device__ void settle(const Scores& scores, float scale, Weights& weights,
                         float (&output)[kOutputs]) {
    constexpr float kLargestSum = kSame<Weight, f16> ? 1 << 15 : 1 << 20;
    if (__any_sync(kAllLanes, wary_ || !(added_[0] + added_[1] <= kLargestSum))) [[unlikely]] {
      float raised[2], shrink[2];
#pragma unroll
      for (int h = 0; h < 2; ++h) {
        raised[h] = fmaxf(reference_[h], row_max(scores, h));
        shrink[h] = exp2_approx((reference_[h] - raised[h]) * scale);
        sum_[h] *= shrink[h];
      }
#pragma unroll
      for (int i = 0; i < kOutputs; ++i) output[i] *= shrink[i / 2 % 2];
      weigh_from({raised[0], raised[1]}, scores, scale, weights);
    }
#pragma unroll
    for (int h = 0; h < 2; ++h) sum_[h] += added_[h];
  }

  /// From now on, scores come without this many bits that their logits have. Needs a scale of 1.
  __device__ void shift(float bits) {
#pragma unroll
    for (int h = 0; h < 2; ++h) scaled_reference_[h] = reference_[h] -= bits;
  }

  /// Whether `settle` will weigh the next tile again, so that `weigh` may be left out.
  __device__ bool wary() const { return wary_; }
  /// The score that has a weight of 1 in row h.
  __device__ float reference(int h) const { return reference_[h]; }
  /// Of row h's weights: 0 if all its scores were -inf.
  __device__ float sum(int h) const { return warp_sum<4>(sum_[h]); }
  /// What turns row h's weighted sum into its mean.
  __device__ float normalizer(int h) const { return reciprocal_approx(sum(h)); }

 private:
  /// Subtracts before it scales, which holds for scores of any size. `weigh` saves an instruction
  /// by scaling the reference once; where that rounds too much, it leaves the tile to `settle`.
  __device__ void weigh_from(float2 references, const Scores& scores, float scale,
                             Weights& weights) {
    constexpr float kLargestRounding = 1.0f / 4096;
    bool close = true;
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      reference_[h] = h == 0 ? references.x : references.y;
      scaled_reference_[h] = __fmul_rn(reference_[h], scale);
      close &= fabsf(fmaf(reference_[h], scale, -scaled_reference_[h])) <= kLargestRounding;
    }
    wary_ = __any_sync(kAllLanes, !close);
    exponentiate<0, kFragments>(
        scores, weights, [&](float score, int h) { return (score - reference_[h]) * scale; });
  }

  template <int kFrom, int kTo, typename Bits>
  __device__ void exponentiate(const Scores& scores, Weights& weights, Bits bits) {
#pragma unroll
    for (int pair = 4 * kFrom; pair < 4 * kTo; ++pair) {
      const int h = pair % 2;
      const float low = exp2_approx(bits(scores[2 * pair], h));
      const float high = exp2_approx(bits(scores[2 * pair + 1], h));
      added_[h] = pair < 2 ? low + high : added_[h] + (low + high);
      weights[pair / 4][pair % 4] = pack<Weight>(low, high);
    }
  }

  float reference_[2];
  float scaled_reference_[2];
  float sum_[2];         // Over this thread's columns only.
  float added_[2] = {};  // The same, for the tile being weighed.
  bool wary_ = false;
};

}  // namespace hawkeye::families::attention

namespace hawkeye {

template <int kKeys>
using FlashSoftmax = families::attention::Softmax<families::bf16, kKeys>;

}  // namespace hawkeye

#endif
