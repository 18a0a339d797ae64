// The decays within a chunk. Each is the exponential of a sum over the steps between two places, so
// none overflows, however strong the gates.
#ifndef HAWKEYE_SCAN_SM90_DECAYS_H
#define HAWKEYE_SCAN_SM90_DECAYS_H

#include <hawkeye/cuda/math.h>
#include <hawkeye/scan/tile.h>

namespace hawkeye::families::scan::sm90 {

/// A float holds no stronger decay, and a larger term would cost the sums their digits.
__device__ inline float decay_bits(float nats) { return nats < -88 ? -88 * kLog2E : nats * kLog2E; }

/// Whether d[i] of a 64 x 64 accumulator is right of the diagonal, in this warp of the group.
template <int kWarp>
__device__ __forceinline__ bool is_future(int i) {
  const int row = 2 * kWarp + i / 2 % 2, column = i / 4;  // In eights.
  return row != column ? column > row : lane_index() % 4 * 2 + i % 2 > lane_index() / 4;
}

/// A factor for each of this lane's columns, in an accumulator whose columns are steps.
struct LaneFactors {
  float2 pairs[8];

  /// For d[i].
  __device__ float operator[](int i) const { return i % 2 ? pairs[i / 4].y : pairs[i / 4].x; }

  __device__ __forceinline__ void scale(float (&d)[32]) const {
#pragma unroll
    for (int i = 0; i < 32; ++i) d[i] *= (*this)[i];
  }
};

/// A factor for each step of a chunk. Lane l sets those of steps 2 l and 2 l + 1.
struct StepFactors {
  float2 pairs[kChunk / 2];

  __device__ void set(float2 pair) { pairs[lane_index()] = pair; }

  __device__ __forceinline__ LaneFactors of_lane() const {
    LaneFactors own;
#pragma unroll
    for (int i = 0; i < 8; ++i) own.pairs[i] = pairs[4 * i + lane_index() % 4];
    return own;
  }

  __device__ __forceinline__ void scale(float (&d)[32]) const { of_lane().scale(d); }

  /// This lane's two, in an accumulator whose rows are steps.
  __device__ float2 of_rows() const {
    const float* own = &pairs->x + 16 * warp_in_group() + lane_index() / 4;
    return {own[0], own[8]};
  }
};

/// The same as sums of two BF16 numbers, which scale a BF16 pair in two instructions.
struct SplitFactors {
  uint2 pairs[kChunk / 2];

  __device__ void set(float2 pair) {
    const uint32_t high = pack_bf16(pair.x, pair.y);
    const float2 rounded = unpack_bf16(high);
    pairs[lane_index()] = {high, pack_bf16(pair.x - rounded.x, pair.y - rounded.y)};
  }

  __device__ __forceinline__ Fragments<4> scaled(Fragments<4> a) const {
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const uint2 factor = pairs[i / 2 * 4 + lane_index() % 4];
      uint32_t& pair = a.step[i / 4][i % 4];
      pair = fma_bf16x2(pair, factor.x, mul_bf16x2(pair, factor.y));
    }
    return a;
  }
};

/// What the scanning warps need, in shared memory.
template <typename Factors>
struct ChunkDecays {
  StepFactors since_start;
  Factors until_end;

  /// By a warp, from DecaySums::add_up.
  __device__ void set(float2 sums) {
    const float all = __shfl_sync(kAllLanes, sums.y, 31);
    since_start.set({exp2_approx(sums.x), exp2_approx(sums.y)});
    until_end.set({exp2_approx(all - sums.x), exp2_approx(all - sums.y)});
  }

  __device__ float whole() const { return since_start.pairs[kChunk / 2 - 1].y; }
};

/// The running sum of a chunk's log decays, in bits.
struct DecaySums {
  float2 pairs[kChunk / 2];

  /// By a warp, whose lane l has the logarithms of steps 2 l and 2 l + 1, in nats, and gets their
  /// sums.
  __device__ static float2 add_up(float2 logs) {
    const float second = decay_bits(logs.y);
    float sum = decay_bits(logs.x) + second;
#pragma unroll
    for (int apart = 1; apart < 32; apart *= 2) {
      const float earlier = __shfl_sync(kAllLanes, sum, (lane_index() - apart) & 31);
      if (lane_index() >= apart) sum += earlier;
    }
    return {sum - second, sum};
  }

  /// For d[i] of a 64 x 64 accumulator: the decay from the earlier of its row and column to the
  /// later.
  template <int kWarp>
  __device__ __forceinline__ float between(int i) const {
    const float of_row = (&pairs->x)[16 * kWarp + i / 2 % 2 * 8 + lane_index() / 4];
    const float2 of_columns = pairs[i / 4 * 4 + lane_index() % 4];
    const float apart = of_row - (i % 2 ? of_columns.y : of_columns.x);
    return exp2_approx(is_future<kWarp>(i) ? -apart : apart);
  }
};

}  // namespace hawkeye::families::scan::sm90

#endif
