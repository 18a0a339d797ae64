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
  const Op& op;

  __device__ void prefetch(const family::Tile& /*tile*/, int /*thread*/) const {}

  __device__ __forceinline__ void finish(const family::Tile& /*tile*/,
                                         const family::Staged& staged) const {
#pragma unroll
    for (int box = 0; box < Op::kOutColumns / 2; box += kGemmStoreColumns) finish_box(staged, box);
    fence_proxy_async();
    __syncwarp();
    if (!elect_one()) return;
    for (int box = 0; box < staged.columns; box += kGemmStoreColumns) {
      tma_store(op.out, {staged.column + box, staged.row},
                shared_address(&staged.at<uint4>(0, 0, box)), Evict::kFirst);
    }
    tma_store_commit();
  }

  __device__ void settle() const {
    if (Op::kFp8) tma_store_wait();  // So that a second pass's stores land last.
    tma_store_wait_read();
    __syncwarp();
  }

  __device__ __forceinline__ void finish_box(const family::Staged& staged, int box) const {
    constexpr int kLanes = kGemmStoreColumns / family::kRunColumns;
    const int offset = box + lane_index() % kLanes * family::kRunColumns;
    float scales[family::kRunColumns], row_scale = 1;
    if constexpr (Op::kScaled) {
      const int column = min(staged.column + offset, op.columns - family::kRunColumns);
#pragma unroll
      for (int i = 0; i < family::kRunColumns; ++i) scales[i] = op.column_scale(column + i);
    }
#pragma unroll
    for (int first = 0; first < family::kWarpRows; first += 32 / kLanes) {
      const int row = first + lane_index() / kLanes;
      if constexpr (Op::kScaled) row_scale = op.row_scale(min(staged.row + row, op.rows - 1));
      const auto pair = [&](int i, uint32_t left, uint32_t right) {
        if constexpr (Op::kScaled) {
          const float2 sums = unpack_bf16(left);
          return pack_bf16(sums.x * row_scale * scales[i], sums.y * row_scale * scales[i + 1]);
        } else {
          uint32_t pairs[kGemmTileN / 8 + 1] = {left};
          pairs[kGemmTileN / 8] = right;
          return op.finish(pairs);
        }
      };
      uint4& run = staged.at<uint4>(0, row, offset);
      const uint4 left = run, right = staged.at<uint4>(kWeights<Op> - 1, row, offset);
      run = {pair(0, left.x, right.x), pair(2, left.y, right.y), pair(4, left.z, right.z),
             pair(6, left.w, right.w)};
    }
  }
};

}  // namespace hawkeye::gemm

#endif
