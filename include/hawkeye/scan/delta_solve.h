// The triangular solve inside a chunk of the delta rule, by four warps with mma.sync.
//
// With L the strict lower triangle of k k^T over 64 steps, it finds
//   (I + diag(beta) L)^-1 diag(beta) = diag(beta) Y,   Y = (I - N)^-1,   N = -L diag(beta).
// The second form needs only the betas of a warp's own rows, and Y has no scale: its entries stay
// within 1 while beta |k|^2 does, so FP16 holds them, with 3 more bits than BF16.
//
// Every intermediate is the inverse of a diagonal block of I - N. A product of powers of N would be
// shorter, but grows like a binomial coefficient when keys are alike.
//
// The products that use the result take BF16 operands. When keys are alike, a chunk's writes nearly
// cancel, and their rounding can cost 2.5% of the output in norm, against 0.4% for random keys.
#ifndef HAWKEYE_SCAN_DELTA_SOLVE_H
#define HAWKEYE_SCAN_DELTA_SOLVE_H

#include <hawkeye/scan/tile.h>

namespace hawkeye {
namespace delta_solve {

// An 8 x 8 FP16 matrix is one register: lane l has columns 2 (l % 4) and the next of row l / 4.
// A 16 x 16 block is a uint4 of its quadrants: x and y on the left, z and w on the right.

/// Block [j][m] holds the transpose of N's block (m, j) for m > j, and of Y's for m = j.
struct Exchange {
  uint4 blocks[4][4][32];
};

__device__ inline uint32_t pack_f16(float low, float high) {
  uint32_t pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

/// An FP16 pair times `scale`, in BF16.
__device__ inline uint32_t scale_to_bf16(uint32_t pair, float scale) {
  float low, high;
  asm("{.reg .f16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h;}"
      : "=f"(low), "=f"(high)
      : "r"(pair));
  return pack_bf16(low * scale, high * scale);
}

/// sum + a b^T, for a 16 x 16 and b 8 x 16. FP16 results feed the next product as they are.
__device__ inline uint2 mma(uint4 a, uint2 b, uint2 sum) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3, %4, %5}, {%6, %7}, "
      "{%0, %1};"
      : "+r"(sum.x), "+r"(sum.y)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
  return sum;
}

/// sum + a b^T for two separate 8 x 8 problems, x and y.
__device__ inline uint2 multiply_pairs(uint2 a, uint2 b, uint2 sum = {}) {
  return mma({a.x, 0, 0, a.y}, b, sum);
}

/// sum + a b^T for blocks.
__device__ inline uint4 multiply_blocks(uint4 a, uint4 b, uint4 sum = {}) {
  const uint2 left = mma(a, {b.x, b.z}, {sum.x, sum.y}), right = mma(a, {b.y, b.w}, {sum.z, sum.w});
  return {left.x, left.y, right.x, right.y};
}

struct Inverse {
  uint4 plain, transposed;
};

/// Inverts a diagonal block of I - N, given that block of N^T; only its strict upper triangle
/// counts. If X inverts the diagonal blocks of one size, and C is the part of N that joins them in
/// pairs, then X + X C X inverts those of twice the size.
__device__ inline Inverse invert_diagonal_block(uint4 n_transposed) {
  constexpr uint32_t kOne = 0x3c00;
  const int row = lane_index() / 4, column = 2 * (lane_index() % 4);
  const uint32_t identity = row == column ? kOne : row == column + 1 ? kOne << 16 : 0;
  const uint32_t neighbour = row == column ? 0xffff0000 : 0;
  uint2 transposed = {identity | (n_transposed.x & neighbour),
                      identity | (n_transposed.w & neighbour)};
  uint2 plain = {movmatrix_trans(transposed.x), movmatrix_trans(transposed.y)};
#pragma unroll
  for (int size = 2; size < 8; size *= 2) {
    const uint32_t joins = row / size % 2 == 0 && column / size == row / size + 1 ? ~0u : 0u;
    const uint2 left = multiply_pairs(plain, {n_transposed.x & joins, n_transposed.w & joins});
    plain = multiply_pairs(left, transposed, plain);
    transposed = multiply_pairs(transposed, left, transposed);
  }
  const uint32_t left = multiply_pairs({plain.y, 0}, {n_transposed.z, 0}).x;
  const uint2 corner = multiply_pairs({left, transposed.x}, {transposed.x, left});
  return {{plain.x, corner.x, 0, plain.y}, {transposed.x, 0, corner.y, transposed.y}};
}

/// `gram` is the warp's 16 rows of k k^T (only the diagonal block and those right of it count), and
/// `beta` those of this lane's two rows. Returns the warp's diagonal block of Y.
__device__ inline uint4 start(const float (&gram)[32], float2 beta, Exchange& exchange) {
  const int lane = lane_index();
  uint4 diagonal;
  by_place_in_group([&]<int kWarp>() __attribute__((always_inline)) {
#pragma unroll
    for (int m = kWarp; m < 4; ++m) {  // k k^T is symmetric, so these rows are also columns of L.
      const float* g = gram + 8 * m;
      (m == kWarp ? diagonal : exchange.blocks[kWarp][m][lane]) = {
          pack_f16(-beta.x * g[0], -beta.x * g[1]), pack_f16(-beta.y * g[2], -beta.y * g[3]),
          pack_f16(-beta.x * g[4], -beta.x * g[5]), pack_f16(-beta.y * g[6], -beta.y * g[7])};
    }
  });
  const Inverse inverse = invert_diagonal_block(diagonal);
  exchange.blocks[warp_in_group()][warp_in_group()][lane] = inverse.transposed;
  return inverse.plain;
}

/// Once all four warps have started. `result` gets the warp's rows in BF16, as A operands. The
/// first warp has next to nothing to do here.
__device__ inline void finish(uint32_t (&result)[4][4], uint4 diagonal, float2 beta,
                              const Exchange& exchange) {
  const int lane = lane_index();
  by_place_in_group([&]<int kWarp>() __attribute__((always_inline)) {
    // Y (I - N) = I gives a row of blocks from the diagonal leftwards.
    uint4 y[kWarp + 1];
    y[kWarp] = diagonal;
#pragma unroll
    for (int j = kWarp - 1; j >= 0; --j) {
      uint4 sum = {};
#pragma unroll
      for (int m = kWarp; m > j; --m) sum = multiply_blocks(y[m], exchange.blocks[j][m][lane], sum);
      y[j] = multiply_blocks(sum, exchange.blocks[j][j][lane]);
    }
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      result[j][0] = j > kWarp ? 0 : scale_to_bf16(y[j].x, beta.x);
      result[j][1] = j > kWarp ? 0 : scale_to_bf16(y[j].y, beta.y);
      result[j][2] = j > kWarp ? 0 : scale_to_bf16(y[j].z, beta.x);
      result[j][3] = j > kWarp ? 0 : scale_to_bf16(y[j].w, beta.y);
    }
  });
}

/// Both. The four warps meet on named barrier `barrier`, and all are done with `exchange` on
/// return.
__device__ inline void solve(uint32_t (&result)[4][4], const float (&gram)[32], float2 beta,
                             Exchange& exchange, int barrier) {
  const uint4 diagonal = start(gram, beta, exchange);
  named_barrier_sync(barrier, 128);
  finish(result, diagonal, beta, exchange);
  named_barrier_sync(barrier, 128);
}

}  // namespace delta_solve
}  // namespace hawkeye

#endif
