// A released path, kept for the kernels that include it: blocks/gemm_sm90.h with one FP32 scale per
// row of each operand.
#ifndef HAWKEYE_BLOCKS_SCALED_GEMM_SM90_H
#define HAWKEYE_BLOCKS_SCALED_GEMM_SM90_H

#include <hawkeye/blocks/gemm_sm90.h>

namespace hawkeye {

template <GemmTuning kTuning>
struct RowScaledGemm : Gemm<kTuning> {
  static constexpr bool kScaled = true;

  const float* a_scale;
  const float* w_scale;

  __device__ float row_scale(int row) const { return __ldcg(a_scale + row); }
  __device__ float column_scale(int column) const { return __ldcg(w_scale + column); }
};

}  // namespace hawkeye

#endif
