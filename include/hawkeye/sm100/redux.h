// A warp's FP32 maximum in one instruction. Sums still take shuffles: see cuda/warp.h.
#ifndef HAWKEYE_SM100_REDUX_H
#define HAWKEYE_SM100_REDUX_H

namespace hawkeye {

/// Every lane must call it, and gets the result. Like fmaxf, it passes over NaN.
__device__ inline float redux_max(float value) {
  float maximum;
  asm volatile("redux.sync.max.f32 %0, %1, 0xffffffff;" : "=f"(maximum) : "f"(value));
  return maximum;
}

}  // namespace hawkeye

#endif
