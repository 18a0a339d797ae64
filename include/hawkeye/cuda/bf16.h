// BF16 pairs in 32-bit words. The low half is the element at the lower address.
#ifndef HAWKEYE_CUDA_BF16_H
#define HAWKEYE_CUDA_BF16_H

#include <stdint.h>

namespace hawkeye {

/// Rounds to nearest even.
__device__ inline uint32_t pack_bf16(float low, float high) {
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

__device__ inline float2 unpack_bf16(uint32_t pair) {
  return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000u)};
}

/// a * b + c on both halves, rounded once.
__device__ inline uint32_t fma_bf16x2(uint32_t a, uint32_t b, uint32_t c) {
  uint32_t pair;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(pair) : "r"(a), "r"(b), "r"(c));
  return pair;
}

__device__ inline uint32_t mul_bf16x2(uint32_t a, uint32_t b) {
  constexpr uint32_t kNegativeZeros = 0x80008000u;
  return fma_bf16x2(a, b, kNegativeZeros);
}

}  // namespace hawkeye

#endif
