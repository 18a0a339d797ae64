// The solve of delta_solve.h, to about 16 bits. Each warp inverts its diagonal block in FP32, by
// substitution. The products of blocks take each operand as a high and a low BF16 part.
#ifndef HAWKEYE_SCAN_EXACT_SOLVE_H
#define HAWKEYE_SCAN_EXACT_SOLVE_H

#include <hawkeye/scan/tile.h>

namespace hawkeye::exact_solve {

using Block = float[8];  ///< 16 x 16, as an accumulator.

struct Split {
  Fragments<1> high, low;

  __device__ __forceinline__ static Split of(const Block& block) {
    const Fragments<1> high = to_fragments(block);
    return {high, low_part(block, high)};
  }
};

/// Its blocks are those of delta_solve::Exchange.
class Exchange {
 public:
  __device__ void set(int j, int m, const Split& block) {
    const auto &high = block.high.step[0], &low = block.low.step[0];
    parts_[j][m][0][lane_index()] = {high[0], high[1], high[2], high[3]};
    parts_[j][m][1][lane_index()] = {low[0], low[1], low[2], low[3]};
  }

  /// sum += a b^T, for b = block [j][m].
  __device__ __forceinline__ void multiply(Block& sum, const Split& a, int j, int m) const {
    const uint4 high = parts_[j][m][0][lane_index()], low = parts_[j][m][1][lane_index()];
    multiply_block(sum, 0, a.high.step[0], {high.x, high.y, high.z, high.w});
    multiply_block(sum, 0, a.high.step[0], {low.x, low.y, low.z, low.w});
    multiply_block(sum, 0, a.low.step[0], {high.x, high.y, high.z, high.w});
  }

 private:
  uint4 parts_[4][4][2][32];
};

/// With these entries in this lane's two rows.
__device__ __forceinline__ void set_diagonal(Block& block, float2 entries) {
  const int offset = lane_index() / 4 - 2 * (lane_index() % 4);
#pragma unroll
  for (int i = 0; i < 8; ++i)
    block[i] = i / 2 % 3 == 0 && offset == i % 2 ? (i < 2 ? entries.x : entries.y) : 0;
}

/// inverse = I + inverse U, for U the strict upper triangle of `block`.
__device__ __forceinline__ void invert(Block& inverse, const Block& block) {
  const int pair = lane_index() % 4;
  set_diagonal(inverse, {1, 1});
#pragma unroll
  for (int m = 0; m < 15; ++m) {
    const int own = m / 8 * 4 + m % 2, owner = lane_index() - pair + m % 8 / 2;
    const float upper = __shfl_sync(kAllLanes, inverse[own], owner);
    const float lower = __shfl_sync(kAllLanes, inverse[own + 2], owner);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int place = i / 2 * 4 + i % 2, first_column = i / 2 * 8 + i % 2;
      if (first_column + 6 <= m) continue;
      const float factor = __shfl_sync(kAllLanes, block[place + m / 8 * 2], m % 8 * 4 + pair);
      if (first_column + 2 * pair > m)
        inverse[place] += upper * factor, inverse[place + 2] += lower * factor;
    }
  }
}

/// As delta_solve::solve, with the result in two parts.
__device__ __forceinline__ void solve(Fragments<4>& high, Fragments<4>& low,
                                      const float (&gram)[32], float2 beta, Exchange& exchange,
                                      int barrier) {
  Block diagonal, inverse;
  by_place_in_group([&]<int kWarp>() __attribute__((always_inline)) {
#pragma unroll
    for (int m = 3; m >= kWarp; --m) {
#pragma unroll
      for (int i = 0; i < 8; ++i) diagonal[i] = -(i / 2 % 2 ? beta.y : beta.x) * gram[8 * m + i];
      if (m > kWarp) exchange.set(kWarp, m, Split::of(diagonal));
    }
  });
  invert(inverse, diagonal);
  exchange.set(warp_in_group(), warp_in_group(), Split::of(inverse));
  named_barrier_sync(barrier, 128);
  Split row[4] = {};
  by_place_in_group([&]<int kWarp>() __attribute__((always_inline)) {
#pragma unroll
    for (int j = kWarp; j >= 0; --j) {
      Block sum = {}, result = {};
      if (j == kWarp) set_diagonal(sum, beta);
#pragma unroll
      for (int m = kWarp; m > j; --m) exchange.multiply(sum, row[m], j, m);
      exchange.multiply(result, Split::of(sum), j, j);
      row[j] = Split::of(result);
    }
  });
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    high.step[i / 4][i % 4] = row[i / 4].high.step[0][i % 4];
    low.step[i / 4][i % 4] = row[i / 4].low.step[0][i % 4];
  }
  named_barrier_sync(barrier, 128);
}

}  // namespace hawkeye::exact_solve

#endif
