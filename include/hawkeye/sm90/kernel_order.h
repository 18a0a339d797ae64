// The usual start of a kernel that is launched with `overlap_previous`. Also valid on Blackwell.
#ifndef HAWKEYE_SM90_KERNEL_ORDER_H
#define HAWKEYE_SM90_KERNEL_ORDER_H

#include <hawkeye/sm90/cluster.h>

namespace hawkeye {

/// Before a thread reads or writes global memory. Only then may the next kernel start.
__device__ inline void follow_previous_kernel() {
  grid_dependency_wait();
  grid_launch_dependents();
}

}  // namespace hawkeye

#endif
