// Warp specialization: roles for warpgroups (4 aligned warps), and registers to match.
#ifndef HAWKEYE_SM90_WARPGROUP_H
#define HAWKEYE_SM90_WARPGROUP_H

#include <hawkeye/cuda/warp.h>

namespace hawkeye {

constexpr int kWarpgroupThreads = 128;

/// Uniform, like warp_index.
__device__ inline int warpgroup_index() {
  return __shfl_sync(kAllLanes, threadIdx.x / kWarpgroupThreads, 0);
}

/// True in one lane of a converged warp, the same each time. Unlike `lane == 0`, it lets the
/// compiler issue TMA from uniform registers with no loop around it.
__device__ inline bool elect_one() {
  int elected;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p;}" : "=r"(elected));
  return elected;
}

/// Sets a whole warpgroup's registers per thread: a multiple of 8, from 24 to 256. The sum over
/// warpgroups may not pass the sum at launch: 40 + 2 x 232, 24 + 2 x 240 or 32 + 3 x 160.
/// ptxas drops it unless the kernel has __launch_bounds__(threads, 1) and one branch per role.
template <int kRegisters>
__device__ inline void setmaxnreg_decrease() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

/// Blocks until other warpgroups have given up enough.
template <int kRegisters>
__device__ inline void setmaxnreg_increase() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

}  // namespace hawkeye

#endif
