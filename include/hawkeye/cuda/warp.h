// Warp indices, reductions by shuffle, and named barriers.
#ifndef HAWKEYE_CUDA_WARP_H
#define HAWKEYE_CUDA_WARP_H

namespace hawkeye {

constexpr unsigned kAllLanes = 0xffffffffu;

__device__ inline int lane_index() { return threadIdx.x % 32; }

/// The shuffle tells the compiler that the value is uniform, so what derives from it can stay in
/// uniform registers. Every lane must call it.
__device__ inline int warp_index() { return __shfl_sync(kAllLanes, threadIdx.x / 32, 0); }

/// Every lane gets the sum over its aligned group of kLanes. Four lanes share an accumulator row.
template <int kLanes = 32>
__device__ inline float warp_sum(float value) {
#pragma unroll
  for (int step = kLanes / 2; step > 0; step /= 2) value += __shfl_xor_sync(kAllLanes, value, step);
  return value;
}

template <int kLanes = 32>
__device__ inline float warp_max(float value) {
#pragma unroll
  for (int step = kLanes / 2; step > 0; step /= 2) {
    value = fmaxf(value, __shfl_xor_sync(kAllLanes, value, step));
  }
  return value;
}

/// Waits until `threads` (a multiple of 32) have synced or arrived on barrier `id`, 1 to 15.
/// Barrier 0 is __syncthreads.
__device__ inline void named_barrier_sync(int id, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

/// Counts towards the barrier without waiting.
__device__ inline void named_barrier_arrive(int id, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

}  // namespace hawkeye

#endif
