// The decays within a chunk. Each is the exponential of a sum over the steps between two places, so
// none overflows, however strong the gates.
#ifndef HAWKEYE_SCAN_SM90_DECAYS_H
#define HAWKEYE_SCAN_SM90_DECAYS_H

#include <hawkeye/cuda/math.h>
#include <hawkeye/scan/tile.h>

namespace hawkeye::families::scan::sm90 {

/// A float holds no stronger decay, and a larger term would cost the sums their digits.
__device__ inline float decay_bits(float nats) { return nats < -88 ? -88 * kLog2E : nats * kLog2E; }

/// A factor for each step of a chunk.
struct StepFactors {
  float2 pairs[kChunk / 2];

  /// For d[2 i] and d[2 i + 1] of an accumulator whose columns are steps.
  __device__ float2 of_pair(int i) const { return pairs[i / 2 * 4 + lane_index() % 4]; }

  __device__ __forceinline__ void scale(float (&d)[32]) const {
#pragma unroll
    for (int i = 0; i < 16; ++i) d[2 * i] *= of_pair(i).x, d[2 * i + 1] *= of_pair(i).y;
  }
};

/// What the scanning warps need, in shared memory.
struct Decays {
  StepFactors since_start, until_end;

  /// By a warp, from DecaySums::add_up.
  __device__ void set(float2 sums) {
    const float all = __shfl_sync(kAllLanes, sums.y, 31);
    since_start.pairs[lane_index()] = {exp2_approx(sums.x), exp2_approx(sums.y)};
    until_end.pairs[lane_index()] = {exp2_approx(all - sums.x), exp2_approx(all - sums.y)};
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

  /// For a 64 x 64 accumulator: the decay from the earlier of each element's row and column to the
  /// later.
  __device__ __forceinline__ void between(float (&factors)[32]) const {
    const int row = 16 * warp_in_group() + lane_index() / 4, quarter = lane_index() % 4;
    const float of_rows[] = {(&pairs->x)[row], (&pairs->x)[row + 8]};
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      const float2 of_columns = pairs[4 * j + quarter];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float apart = of_rows[i / 2] - (i % 2 ? of_columns.y : of_columns.x);
        const bool is_past = 8 * j + i % 2 - i / 2 * 8 <= row - 2 * quarter;
        factors[4 * j + i] = exp2_approx(is_past ? apart : -apart);
      }
    }
  }
};

}  // namespace hawkeye::families::scan::sm90

#endif
