// In a cluster, ptxas finds a shared address anew in every pass of a loop, from a slow special
// register. This keeps it from doing so.
#ifndef HAWKEYE_CUDA_OPAQUE_ADDRESS_H
#define HAWKEYE_CUDA_OPAQUE_ADDRESS_H

#include <hawkeye/cuda/shared.h>
#include <hawkeye/cuda/warp.h>

namespace hawkeye {

/// The same shared object. ptxas can neither move this nor compute it again. By a whole warp.
template <typename T>
__device__ inline T& at_opaque_address(T& shared) {
  return *static_cast<T*>(
      __cvta_shared_to_generic(__shfl_sync(kAllLanes, shared_address(&shared), 0)));
}

}  // namespace hawkeye

#endif
