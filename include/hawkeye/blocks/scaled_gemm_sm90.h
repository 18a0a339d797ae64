// The e4m3 product with one FP32 scale per row of each operand, applied in the epilogue.
#ifndef HAWKEYE_BLOCKS_SCALED_GEMM_SM90_H
#define HAWKEYE_BLOCKS_SCALED_GEMM_SM90_H

#include <hawkeye/blocks/gemm_sm90.h>
#include <hawkeye/cuda/prefetch.h>

namespace hawkeye {

template <GemmTuning kTuning>
struct RowScaledGemm : Gemm<kTuning> {
  const float* a_scale;
  const float* w_scale;

  __device__ void prefetch(int row, int column) const {
    prefetch_l1(a_scale + min(row + lane_index() % 16, this->rows - 1));
    prefetch_l1(w_scale + min(column + 8 * lane_index(), this->columns - 1));
  }

  __device__ uint32_t finish(const uint32_t* pair, int row, int column) const {
    const float2 product = unpack_bf16(*pair);
    const float down = __ldg(a_scale + min(row, this->rows - 1));
    const float2 across = __ldg(reinterpret_cast<const float2*>(w_scale + column));
    return pack_bf16(product.x * down * across.x, product.y * down * across.y);
  }
};

}  // namespace hawkeye

#endif
