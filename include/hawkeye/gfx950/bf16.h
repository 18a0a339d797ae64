// BF16 pairs in 32-bit words. The low half is the element at the lower address.
#ifndef HAWKEYE_GFX950_BF16_H
#define HAWKEYE_GFX950_BF16_H

#include <hawkeye/gfx950/registers.h>

namespace hawkeye {

/// Rounds to nearest even: one v_cvt_pk_bf16_f32.
__device__ inline uint32_t pack_bf16(float low, float high) {
  return __builtin_bit_cast(
      uint32_t, __builtin_convertvector((Registers<float, 2>{low, high}), Registers<__bf16, 2>));
}

__device__ inline float2 unpack_bf16(uint32_t pair) {
  return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000u)};
}

__device__ inline Words2 pack_bf16(Floats4 values) {
  return {pack_bf16(values[0], values[1]), pack_bf16(values[2], values[3])};
}

}  // namespace hawkeye

#endif
