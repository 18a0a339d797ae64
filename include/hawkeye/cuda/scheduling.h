// Ways to keep ptxas from rearranging a loop whose latency counts. Each is for a whole warp.
#ifndef HAWKEYE_CUDA_SCHEDULING_H
#define HAWKEYE_CUDA_SCHEDULING_H

#include <hawkeye/cuda/shared.h>
#include <hawkeye/cuda/warp.h>

namespace hawkeye {

/// The same shared object. In a cluster, ptxas would find its address anew in every pass, from a
/// slow special register.
template <typename T>
__device__ inline T& at_opaque_address(T& shared) {
  return *static_cast<T*>(
      __cvta_shared_to_generic(__shfl_sync(kAllLanes, shared_address(&shared), 0)));
}

/// Keeps the arithmetic above from sinking to where its results are used. ptxas ignores an empty
/// `asm`, but not a branch on `never`, if it cannot tell that this is false.
__device__ inline void end_basic_block(bool never) {
  if (__any_sync(kAllLanes, never)) __nanosleep(0);
}

}  // namespace hawkeye

#endif
