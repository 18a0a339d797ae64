// Thread block clusters, and overlap between consecutive kernels. Also valid on Blackwell.
#ifndef HAWKEYE_SM90_CLUSTER_H
#define HAWKEYE_SM90_CLUSTER_H

#include <stdint.h>

namespace hawkeye {

__device__ inline uint32_t cluster_rank() {
  uint32_t rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

/// Every thread of the cluster arrives, then waits; whole warps at a time.
__device__ inline void cluster_arrive() { asm volatile("barrier.cluster.arrive;" ::: "memory"); }
__device__ inline void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

/// Needed before the first access to another block's shared memory. That block must also stay alive
/// until the last one.
__device__ inline void cluster_sync() {
  cluster_arrive();
  cluster_wait();
}

/// The same without its device-wide memory fence: enough after fence_mbarrier_init, and faster.
__device__ inline void cluster_sync_relaxed() {
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
  cluster_wait();
}

/// The same shared-memory address in block `rank`, for `shared::cluster` instructions.
__device__ inline uint32_t mapa(uint32_t address, uint32_t rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

/// In a kernel launched with `overlap_previous`: waits until the previous kernel has ended and its
/// writes are visible.
__device__ inline void grid_dependency_wait() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

/// Once every block has called this or exited, a kernel launched with `overlap_previous` may start.
__device__ inline void grid_launch_dependents() {
  asm volatile("griddepcontrol.launch_dependents;");
}

}  // namespace hawkeye

#endif
