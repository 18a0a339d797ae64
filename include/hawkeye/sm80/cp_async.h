// cp.async: a thread copies from global to shared memory in the background, without registers.
// A thread waits only for its own copies, so a barrier must follow before others read them.
#ifndef HAWKEYE_SM80_CP_ASYNC_H
#define HAWKEYE_SM80_CP_ASYNC_H

#include <stdint.h>

namespace hawkeye {

/// Both addresses are 16-byte aligned. `shared` is an address in the shared window.
__device__ inline void cp_async_16(uint32_t shared, const void* global) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared), "l"(global) : "memory");
}

/// Writes zeros, and reads nothing, unless `in_bounds`.
__device__ inline void cp_async_16(uint32_t shared, const void* global, bool in_bounds) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared), "l"(global),
               "r"(in_bounds ? 16 : 0)
               : "memory");
}

/// Closes a group: this thread's copies since the last commit. An empty group counts too.
__device__ inline void cp_async_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Returns when at most the newest `kPending` of this thread's groups are still in flight.
template <int kPending>
__device__ inline void cp_async_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

}  // namespace hawkeye

#endif
