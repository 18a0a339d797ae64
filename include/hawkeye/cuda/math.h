// One-instruction approximations (MUFU), good to about 2^-22. Subnormals count as zero.
#ifndef HAWKEYE_CUDA_MATH_H
#define HAWKEYE_CUDA_MATH_H

namespace hawkeye {

constexpr float kLog2E = 1.4426950408889634f;

__device__ inline float exp2_approx(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ inline float reciprocal_approx(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

}  // namespace hawkeye

#endif
