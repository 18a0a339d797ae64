// A released path, kept for the kernels that include it: the hooks of blocks/gemm_op_sm90.h, as an
// epilogue of product/sm90/mainloop.h.
#ifndef HAWKEYE_BLOCKS_GEMM_EPILOGUE_SM90_H
#define HAWKEYE_BLOCKS_GEMM_EPILOGUE_SM90_H

#include <hawkeye/blocks/gemm_op_sm90.h>
#include <hawkeye/cuda/bf16.h>
#include <hawkeye/product/sm90/shared.h>

namespace hawkeye::gemm {

namespace family = families::product::sm90;

template <typename Op>
constexpr int kWeights = kGemmTileN / Op::kOutColumns;

/// Finishes sums where they are staged, and stores them by `op.out`.
template <typename Op>
struct Epilogue {
  static constexpr int kRun = family::kRunColumns, kLanes = kGemmStoreColumns / kRun;
  static constexpr int kBoxes = Op::kOutColumns / 2 / kGemmStoreColumns;
  static constexpr int kRows = family::kWarpRows * kLanes / 32;  ///< Of a thread.

  struct Scales {
    float rows[kRows], columns[kBoxes][kRun];
  };

  const Op& op;

  __device__ void prefetch(const family::Tile& /*tile*/, int /*thread*/) const {}
  __device__ void warm(const family::Tile& /*tile*/, int /*thread*/) const {}

  __device__ __forceinline__ void finish(const family::Tile& /*tile*/,
                                         const family::Staged& staged) const {
    const Scales scales = load_scales(staged);
#pragma unroll
    for (int box = 0; box < kBoxes; ++box) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        uint4& run = staged.at<uint4>(0, row(i), offset(box));
        const uint4 left = run, right = staged.at<uint4>(kWeights<Op> - 1, row(i), offset(box));
        run = {finish_pair(left.x, right.x, scales.rows[i], &scales.columns[box][0]),
               finish_pair(left.y, right.y, scales.rows[i], &scales.columns[box][2]),
               finish_pair(left.z, right.z, scales.rows[i], &scales.columns[box][4]),
               finish_pair(left.w, right.w, scales.rows[i], &scales.columns[box][6])};
      }
    }
    fence_proxy_async();
    __syncwarp();
    if (!elect_one()) return;
    for (int first = 0; first < staged.columns; first += kGemmStoreColumns) {
      tma_store(op.out, {staged.column + first, staged.row},
                shared_address(&staged.at<uint4>(0, 0, first)), Evict::kFirst);
    }
    tma_store_commit();
  }

  __device__ void settle() const {
    tma_store_wait_read();
    __syncwarp();
  }

  __device__ static int row(int i) { return (32 * i + lane_index()) / kLanes; }
  __device__ static int offset(int box) {
    return box * kGemmStoreColumns + lane_index() % kLanes * kRun;
  }

  __device__ __forceinline__ Scales load_scales(const family::Staged& staged) const {
    Scales scales{};
    if constexpr (Op::kScaled) {
#pragma unroll
      for (int i = 0; i < kRows; ++i)
        scales.rows[i] = op.row_scale(min(staged.row + row(i), op.rows - 1));
#pragma unroll
      for (int i = 0; i < kBoxes * kRun; ++i) {
        const int first = min(staged.column + offset(i / kRun), op.columns - kRun);
        scales.columns[i / kRun][i % kRun] = op.column_scale(first + i % kRun);
      }
    }
    return scales;
  }

  __device__ __forceinline__ uint32_t finish_pair(uint32_t left, uint32_t right, float row_scale,
                                                  const float* column_scales) const {
    if constexpr (Op::kScaled) {
      const float2 sums = unpack_bf16(left);
      return pack_bf16(sums.x * row_scale * column_scales[0],
                       sums.y * row_scale * column_scales[1]);
    } else {
      uint32_t pairs[kGemmTileN / 8 + 1] = {left};
      pairs[kGemmTileN / 8] = right;
      return op.finish(pairs);
    }
  }
};

}  // namespace hawkeye::gemm

#endif
