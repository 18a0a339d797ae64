// Softmax over rows held in registers. Each slice finds its own maximum and sum of exponentials,
// and the slices of a row swap those two numbers through an Exchange, which has:
//   unsigned begin(int slices);                  which block of the plan this is
//   float2 swap(float2 own, int slices);         lane i < slices gets slice i's numbers
#ifndef HAWKEYE_ROWS_CUDA_SOFTMAX_H
#define HAWKEYE_ROWS_CUDA_SOFTMAX_H

#include <float.h>
#include <hawkeye/cuda/math.h>
#include <hawkeye/rows/cuda/share.h>

namespace hawkeye::softmax {

constexpr int kMaxWidth = 262144;

inline bool serves(const hawkeye_call* call) {
  if (!has_arity(call, 1, 1)) return false;
  const int64_t width = row_width(call->in[0]);
  return width > 0 && width <= kMaxWidth && call->out[0].dtype == HAWKEYE_BF16 &&
         same_shape(call->in[0], call->out[0]);
}

/// Subtracts before it scales, which is exact near the maximum however large the values are.
__device__ inline float exp_below(float x, float maximum) {
  return exp2_approx((x - maximum) * kLog2E);
}

__device__ inline uint32_t max_bf16x2(uint32_t a, uint32_t b) {
  asm("max.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

template <typename Share, typename Exchange>
__device__ inline void normalize_rows(const typename Share::Vector* x, typename Share::Vector* y,
                                      const RowShape& shape, Exchange& exchange) {
  constexpr uint32_t kMinusInfinities = 0xff80ff80u;
  const Share share(shape, exchange.begin(shape.slices));
  typename Share::Vector held[Share::kVectors];
#pragma unroll
  for (int i = 0; i < Share::kVectors; ++i) held[i] = share.load(x, i, kMinusInfinities);

  uint32_t maxima = kMinusInfinities;
#pragma unroll
  for (const auto& vector : held) {
#pragma unroll
    for (const uint32_t pair : vector.word) maxima = max_bf16x2(maxima, pair);
  }
  // Kept finite, so that a slice of nothing but -inf sums to 0 and not to NaN.
  const float2 halves = unpack_bf16(maxima);
  float maximum = reduce_slice<Max>(fmaxf(fmaxf(halves.x, halves.y), -FLT_MAX), -FLT_MAX);

  float sum = 0;
#pragma unroll
  for (auto& vector : held) {
#pragma unroll
    for (uint32_t& pair : vector.word) {
      const float2 values = unpack_bf16(pair);
      sum += exp_below(values.x, maximum) + exp_below(values.y, maximum);
    }
  }
  sum = reduce_slice<Sum>(sum, 0);

  if (shape.slices > 1) {
    const float2 slice = exchange.swap({maximum, sum}, shape.slices);
    const bool present = lane_index() < shape.slices;
    maximum = warp_max(present ? slice.x : -FLT_MAX);
    sum = warp_sum(present ? slice.y * exp_below(slice.x, maximum) : 0);
  }

  // The exponentials are computed again: keeping them would double the registers.
  const float scale = reciprocal_approx(sum);
#pragma unroll
  for (int i = 0; i < Share::kVectors; ++i) {
    if (!share.has(i)) break;
#pragma unroll
    for (uint32_t& pair : held[i].word) {
      // Unpacks by other instructions than above, or the compiler would keep the unpacked values.
      const float low = __uint_as_float(__byte_perm(pair, 0, 0x1044));
      const float high = __uint_as_float(__byte_perm(pair, 0, 0x3244));
      pair = pack_bf16(exp_below(low, maximum) * scale, exp_below(high, maximum) * scale);
    }
    share.store(y, i, held[i]);
  }
}

}  // namespace hawkeye::softmax

#endif
