// The e4m3 product with one FP32 scale per row of each operand, applied in the epilogue.
#ifndef HAWKEYE_PRODUCT_SM90_ROW_SCALED_H
#define HAWKEYE_PRODUCT_SM90_ROW_SCALED_H

#include <hawkeye/product/sm90/mainloop.h>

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
