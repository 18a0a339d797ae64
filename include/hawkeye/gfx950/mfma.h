// MFMA: a wave computes D[16, 16] += X[16, K] Y[16, K]^T from registers.
//
// Of X and of Y, lane l holds 16 bytes of row l % 16, from byte 16 (l / 16) of 64 bytes of K.
// Of D, it holds in d[i] the product of X's row 4 (l / 16) + i with Y's row l % 16. So for
// out = a w^T, pass w as X: a lane then has four neighbouring columns of one row of out.
#ifndef HAWKEYE_GFX950_MFMA_H
#define HAWKEYE_GFX950_MFMA_H

#include <hawkeye/gfx950/wave.h>

namespace hawkeye {

/// K = 32.
__device__ inline void mfma_bf16(Floats4& d, Words4 x, Words4 y) {
  using Values = Registers<__bf16, 8>;
  d = __builtin_amdgcn_mfma_f32_16x16x32_bf16(__builtin_bit_cast(Values, x),
                                              __builtin_bit_cast(Values, y), d, 0, 0, 0);
}

namespace detail {

enum MfmaFormat { kMfmaE4m3 = 0, kMfmaE2m1 = 4 };

__device__ inline Registers<int, 8> mfma_operand(Words4 low, Words4 high = {}) {
  return __builtin_bit_cast(Registers<int, 8>,
                            __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7));
}

}  // namespace detail

/// K = 128 values of OCP e4m3, as two operands of 64 bytes. Scales that are constant zeros select
/// the unscaled instruction; they do not mean 2^-127.
__device__ inline void mfma_e4m3(Floats4& d, const Words4 (&x)[2], const Words4 (&y)[2]) {
  d = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(
      detail::mfma_operand(x[0], x[1]), detail::mfma_operand(y[0], y[1]), d, detail::kMfmaE4m3,
      detail::kMfmaE4m3, 0, 0, 0, 0);
}

/// K = 128 values of e2m1, low nibble first. A lane's 32 values are one block, and its e8m0 scale
/// is byte kXByte or kYByte of the lane's own scale word.
template <int kXByte = 0, int kYByte = 0>
__device__ inline void mfma_mxfp4(Floats4& d, Words4 x, Words4 y, uint32_t x_scales,
                                  uint32_t y_scales) {
  d = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(
      detail::mfma_operand(x), detail::mfma_operand(y), d, detail::kMfmaE2m1, detail::kMfmaE2m1,
      kXByte, x_scales, kYByte, y_scales);
}

/// Takes two neighbouring accumulators, packed to BF16. Each lane gets 8 consecutive values of the
/// 32, from gathered_column on: one 16-byte store.
__device__ inline Words4 gather_columns(Words2 left, Words2 right) {
  const Words2 even = permlane16_swap(left[0], right[0]), odd = permlane16_swap(left[1], right[1]);
  return {even[0], odd[0], even[1], odd[1]};
}

}  // namespace hawkeye

#endif
