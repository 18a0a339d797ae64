// Forgetting Attention's gates, summarized per tile of 128 steps, and the bound that says which
// tiles of keys a tile of queries may skip. Logits are in bits: weight = 2^logit.
//
// The bias of logit (t, s) is the sum of the gates over s < i <= t. Softmax ignores a constant per
// row, so it is enough to add the sum over s < i <= (end of s's tile), and to move the row's
// reference by each tile's total on the way back. No sum is longer than a tile, so none loses
// precision on long sequences.
#ifndef HAWKEYE_ATTENTION_FORGET_GATES_H
#define HAWKEYE_ATTENTION_FORGET_GATES_H

#include <hawkeye/cuda/bf16.h>
#include <hawkeye/cuda/math.h>
#include <hawkeye/cuda/vector_memory.h>
#include <hawkeye/cuda/warp.h>
#include <math.h>

namespace hawkeye {

struct alignas(16) GateTile {
  static constexpr int kSteps = 128;

  /// Permuted so that the lane at `l % 4 == c` of an accumulator finds its four columns of
  /// [16k, 16k + 16) in bias[4k + c].
  float4 bias[kSteps / 4];
  float total;
  float max_bias;
  /// The largest norms, with the softmax scale in the query's. Infinite where not measured.
  float key_norm, query_norm;
  /// The least of the rows' own logits (t, t), bias included.
  float least_diagonal;
};

/// q and k are [batch, steps, heads, dim], and the gates [batch, steps, heads].
struct GateInputs {
  const Words<4>* q;
  const Words<4>* k;
  const float* gates;
  int steps, heads;
  float scale;  ///< From q . k to bits.
};

namespace detail {

/// Lane l gets the sum over lanes 0 to l.
__device__ inline float warp_prefix_sum(float value) {
#pragma unroll
  for (int step = 1; step < 32; step *= 2) {
    const float below = __shfl_up_sync(kAllLanes, value, step);
    if (lane_index() >= step) value += below;
  }
  return value;
}

__device__ inline float dot(const Words<4>& a, const Words<4>& b) {
  float sum = 0;
#pragma unroll
  for (int w = 0; w < 4; ++w) {
    const float2 x = unpack_bf16(a.word[w]), y = unpack_bf16(b.word[w]);
    sum += x.x * y.x + x.y * y.y;
  }
  return sum;
}

}  // namespace detail

/// By a block of 128 threads. Reading q and k costs time, so it is done only for heads whose gates,
/// by a sample, lose at least `decay_to_measure` bits over the sequence. The sample decides only
/// whether there is a bound: without one, nothing is skipped.
template <int kDim>
__device__ inline void summarize_gate_tile(const GateInputs& in, int batch, int head, int tile,
                                           float decay_to_measure, GateTile& out) {
  constexpr int kSteps = GateTile::kSteps, kWarps = kSteps / 32;
  __shared__ float biases[kSteps], totals[kWarps], samples[kWarps];
  __shared__ float4 maxima[kWarps];
  const int warp = threadIdx.x / 32;
  const auto row_of = [&](int step) {
    return (int64_t{batch} * in.steps + step) * in.heads + head;
  };

  // Threads run backwards in time, which makes the bias an exclusive prefix sum.
  const int key = kSteps - 1 - threadIdx.x, step = tile * kSteps + key;
  const float gate = step < in.steps ? in.gates[row_of(step)] * kLog2E : 0;
  const float sample = warp_sum(in.gates[row_of(int64_t{in.steps} * key / kSteps)]);
  const float inclusive = detail::warp_prefix_sum(gate);
  float bias = __shfl_up_sync(kAllLanes, inclusive, 1);
  if (lane_index() == 0) bias = 0;
  if (lane_index() == 31) totals[warp] = inclusive, samples[warp] = sample;
  __syncthreads();
  float total = 0, decay = 0;
#pragma unroll
  for (int w = 0; w < kWarps; ++w) {
    if (w == warp) bias += total;
    total += totals[w];
    decay -= samples[w] * kLog2E * in.steps / kSteps;
  }
  biases[key] = bias;
  reinterpret_cast<float*>(out.bias)[key / 16 * 16 + key % 8 / 2 * 4 + key / 8 % 2 * 2 + key % 2] =
      bias;
  __syncthreads();

  float key_square = INFINITY, query_square = INFINITY, minus_diagonal = INFINITY;
  if (decay >= decay_to_measure) {
    constexpr int kLanes = kDim / 8, kRowsPerPass = kSteps / kLanes, kInFlight = 8;
    key_square = query_square = 0, minus_diagonal = -INFINITY;
    const int last_row = min(kSteps, in.steps - tile * kSteps) - 1;
    for (int pass = 0; pass < kLanes; pass += kInFlight) {
      const auto row = [&](int i) {
        return min((pass + i) * kRowsPerPass + static_cast<int>(threadIdx.x) / kLanes, last_row);
      };
      Words<4> q[kInFlight], k[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const int64_t at = row_of(tile * kSteps + row(i)) * kLanes + threadIdx.x % kLanes;
        q[i] = load_global(in.q + at);
        k[i] = load_global(in.k + at);
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        key_square = fmaxf(key_square, warp_sum<kLanes>(detail::dot(k[i], k[i])));
        query_square = fmaxf(query_square, warp_sum<kLanes>(detail::dot(q[i], q[i])));
        const float diagonal = warp_sum<kLanes>(detail::dot(q[i], k[i])) * in.scale;
        minus_diagonal = fmaxf(minus_diagonal, -diagonal - biases[row(i)]);
      }
    }
  }
  const float4 of_warp = {warp_max(bias), warp_max(key_square), warp_max(query_square),
                          warp_max(minus_diagonal)};
  if (lane_index() == 0) maxima[warp] = of_warp;
  __syncthreads();
  if (warp != 0) return;
  const float4 part = maxima[lane_index() % kWarps];
  const float4 all = {warp_max<kWarps>(part.x), warp_max<kWarps>(part.y), warp_max<kWarps>(part.z),
                      warp_max<kWarps>(part.w)};
  if (lane_index() != 0) return;
  out.total = total;
  out.max_bias = all.x;
  out.key_norm = sqrtf(all.y);
  out.query_norm = sqrtf(all.z) * in.scale;
  out.least_diagonal = -all.w;
}

/// Turns a thread's part of q . k into logits. `bias` starts at the first of its keys.
template <int kScores>
__device__ inline void scale_and_bias(float (&scores)[kScores], float scale, const float4* bias) {
#pragma unroll
  for (int k = 0; k < kScores / 8; ++k) {
    const float4 four = bias[4 * k + lane_index() % 4];
    const float of_score[] = {four.x, four.y, four.x, four.y, four.z, four.w, four.z, four.w};
#pragma unroll
    for (int i = 0; i < 8; ++i) scores[8 * k + i] = fmaf(scores[8 * k + i], scale, of_score[i]);
  }
}

/// By a whole warp: the oldest tile of keys that the queries of `tile` need, given their head's
/// tiles. By Cauchy-Schwarz, no logit in an older tile j passes
///   query_norm * key_norm[j] + max_bias[j] + (totals of tiles j + 1 to `tile`),
/// and each row has a logit of at least least_diagonal. Tiles are dropped only where that puts all
/// their weights together below 2^-16 of the row's sum, so an output moves by less than
/// 2^-15 max |v|. Gates may have any sign.
__device__ inline int oldest_needed_tile(const GateTile* of_head, int tile) {
  constexpr float kNegligibleBits = 16;
  const GateTile& own = of_head[tile];
  const float query_norm = own.query_norm;
  if (query_norm == INFINITY) return 0;
  const float cutoff = own.least_diagonal - kNegligibleBits - __log2f(tile * GateTile::kSteps);
  int oldest = tile;
  float offset = 0;
  for (int newest = tile - 1; newest >= 0; newest -= 32) {
    const int j = max(newest - lane_index(), 0);
    offset += detail::warp_prefix_sum(of_head[j + 1].total);
    const float bound = query_norm * of_head[j].key_norm + of_head[j].max_bias + offset;
    const unsigned needed = __ballot_sync(kAllLanes, lane_index() <= newest && !(bound < cutoff));
    if (needed != 0) oldest = newest - (31 - __clz(needed));
    offset = __shfl_sync(kAllLanes, offset, 31);
  }
  return oldest;
}

}  // namespace hawkeye

#endif
