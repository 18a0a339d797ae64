// Starting a global load early, without holding a register for it.
#ifndef HAWKEYE_CUDA_PREFETCH_H
#define HAWKEYE_CUDA_PREFETCH_H

namespace hawkeye {

__device__ inline void prefetch_l1(const void* address) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
}

}  // namespace hawkeye

#endif
