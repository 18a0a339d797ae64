// A block's output tile on mma.sync: the sm_80 cells mma_unit, shared_memory_layout and
// async_pipeline put together, so that each other cell shows only its own idea.
#ifndef HAWKEYE_PRODUCT_SM80_TILE_H
#define HAWKEYE_PRODUCT_SM80_TILE_H

#include <hawkeye/cuda/shared.h>
#include <hawkeye/cuda/warp.h>
#include <hawkeye/product/matmul.h>
#include <hawkeye/sm80/cp_async.h>
#include <hawkeye/sm80/mma.h>

namespace hawkeye {

struct MmaBf16 {
  __device__ void operator()(float (&d)[4], const uint32_t (&a)[4], uint32_t b0,
                             uint32_t b1) const {
    mma_m16n8k16_bf16(d, a, b0, b1);
  }
};

/// Each warp sums 64 x 32 of the tile: d[i][j] is the 16 x 8 fragment at row 16i, column 8j.
template <int kRows, int kColumns, typename Sum = float>
struct MmaTile {
  using Stage = MatmulStage<kRows, kColumns>;
  static constexpr int kThreads = 32 * (kRows / 64) * (kColumns / 32);

  int row, column;  ///< The tile's corner in the output.
  Sum d[4][4][4] = {};

  __device__ static int warp_row() { return threadIdx.x / 32 / (kColumns / 32) * 64; }
  __device__ static int warp_column() { return threadIdx.x / 32 % (kColumns / 32) * 32; }

  /// Starts this thread's share of one step's copy, swizzled.
  __device__ void copy_async(Stage& stage, const Matmul& p, int step) const {
    const int first = threadIdx.x / 8, byte = threadIdx.x % 8 * 16;
#pragma unroll
    for (int r = 0; r < kRows; r += kThreads / 8) {
      cp_async_16(shared_address(stage.a) + swizzled_offset(first + r, byte),
                  p.a_at(row + first + r, step) + byte);
    }
#pragma unroll
    for (int r = 0; r < kColumns; r += kThreads / 8) {
      cp_async_16(shared_address(stage.w) + swizzled_offset(first + r, byte),
                  p.w_at(column + first + r, step) + byte);
    }
  }

  template <typename Mma = MmaBf16>
  __device__ void multiply(const Stage& stage, Mma mma = {}) {
    const int lane = lane_index();
#pragma unroll
    for (int k = 0; k < kStepBytes; k += 32) {
      const int byte = k + lane / 16 * 16;
      uint32_t a[4][4], w[2][4];
      for (int i = 0; i < 4; ++i) {
        const int r = warp_row() + 16 * i + lane % 16;
        ldmatrix_x4(a[i], shared_address(stage.a) + swizzled_offset(r, byte));
      }
      for (int j = 0; j < 2; ++j) {
        const int r = warp_column() + 16 * j + lane % 16;
        ldmatrix_x4(w[j], shared_address(stage.w) + swizzled_offset(r, byte));
      }
      for (int i = 0; i < 4; ++i) {
        for (int j = 0; j < 4; ++j) mma(d[i][j], a[i], w[j / 2][j % 2], w[j / 2][j % 2 + 2]);
      }
    }
  }

  /// Sums steps [first, end) through a ring of stages, which is free again on return.
  template <int kStages, typename Mma = MmaBf16>
  __device__ void accumulate(Stage (&stages)[kStages], const Matmul& p, int first, int end,
                             Mma mma = {}) {
    const auto start_copy = [&](int step) {
      if (step < end) copy_async(stages[step % kStages], p, step);
      cp_async_commit();
    };
    for (int ahead = 0; ahead < kStages - 1; ++ahead) start_copy(first + ahead);
    for (int step = first; step < end; ++step) {
      cp_async_wait<kStages - 2>();
      __syncthreads();
      start_copy(step + kStages - 1);
      multiply(stages[step % kStages], mma);
    }
    __syncthreads();
  }

  /// Calls visit(row, column, left, right) for this thread's pairs of sums, placed within the tile.
  template <typename Visit>
  __device__ void for_each_pair(Visit visit) const {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const Sum* pair = &d[i / 2][j][i % 2 * 2];
        visit(warp_row() + 8 * i + lane_index() / 4, warp_column() + 8 * j + lane_index() % 4 * 2,
              static_cast<float>(pair[0]), static_cast<float>(pair[1]));
      }
    }
  }

  __device__ void store(const Matmul& p) const {
    for_each_pair([&](int r, int c, float left, float right) {
      p.store_pair(row + r, column + c, left, right);
    });
  }
};

}  // namespace hawkeye

#endif
