// Tensor memory: 128 lanes by 512 columns of 32 bits an SM. An address is lane << 16 | column.
// An accumulator of 128 rows has row r in lane r, and a column of memory for each of its own.
//
// kBlocks is the instructions' cta_group: 2 where a pair of blocks works on one product. It must be
// the same throughout a kernel.
#ifndef HAWKEYE_SM100_TMEM_H
#define HAWKEYE_SM100_TMEM_H

#include <hawkeye/cuda/shared.h>
#include <hawkeye/cuda/warp.h>

namespace hawkeye {

/// By one whole warp of each block, once. It blocks until the columns are free, and writes their
/// address to `result` in shared memory. Others may read that after tcgen05_sync_threads.
template <int kColumns, int kBlocks = 1>
__device__ inline void tmem_allocate(uint32_t& result) {
  static_assert(kColumns >= 32 && kColumns <= 512 && (kColumns & (kColumns - 1)) == 0);
  asm volatile("tcgen05.alloc.cta_group::%2.sync.aligned.shared::cta.b32 [%0], %1;" ::"r"(
                   shared_address(&result)),
               "n"(kColumns), "n"(kBlocks)
               : "memory");
  asm volatile("tcgen05.relinquish_alloc_permit.cta_group::%0.sync.aligned;" ::"n"(kBlocks));
}

/// By the warp that allocated, after every access by the block, or by the pair. A block that exits
/// without it is an error.
template <int kColumns, int kBlocks = 1>
__device__ inline void tmem_free(uint32_t address) {
  asm volatile("tcgen05.dealloc.cta_group::%2.sync.aligned.b32 %0, %1;" ::"r"(address),
               "n"(kColumns), "n"(kBlocks)
               : "memory");
}

/// Barriers do not order tcgen05 instructions by themselves. Whoever signals puts this first,
/// unless the signal is tcgen05_commit.
__device__ inline void tcgen05_fence_before_sync() {
  asm volatile("tcgen05.fence::before_thread_sync;" ::: "memory");
}

/// Whoever waited puts this before its next tcgen05 instruction.
__device__ inline void tcgen05_fence_after_sync() {
  asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory");
}

__device__ inline void tcgen05_sync_threads() {
  tcgen05_fence_before_sync();
  __syncthreads();
  tcgen05_fence_after_sync();
}

/// Warp w can only reach lanes 32 (w % 4) to 32 (w % 4) + 31, a thread each. This is the thread's.
__device__ inline int tmem_lane() { return threadIdx.x % 128; }

/// `address`, which is in lane 0, moved to the warp's own lanes.
__device__ inline uint32_t tmem_of_warp(uint32_t address) {
  return address + (tmem_lane() / 32 * 32 << 16);
}

#define HAWKEYE_FOUR(kind, r, i) kind(r[i]), kind(r[i + 1]), kind(r[i + 2]), kind(r[i + 3])
#define HAWKEYE_SIXTEEN(kind, r, i)                                                     \
  HAWKEYE_FOUR(kind, r, i), HAWKEYE_FOUR(kind, r, i + 4), HAWKEYE_FOUR(kind, r, i + 8), \
      HAWKEYE_FOUR(kind, r, i + 12)

/// By a whole warp: each thread gets 32 columns of its lane. `address` is in lane 0. The wait is in
/// the same statement, so that no use of the registers can move above it.
__device__ inline void tmem_load(float (&d)[32], uint32_t address) {
  asm volatile(
      "tcgen05.ld.sync.aligned.32x32b.x32.b32 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11,"
      " %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29,"
      " %30, %31}, [%32];\n"
      "tcgen05.wait::ld.sync.aligned;"
      : HAWKEYE_SIXTEEN("=f", d, 0), HAWKEYE_SIXTEEN("=f", d, 16)
      : "r"(tmem_of_warp(address))
      : "memory");
}

/// By a whole warp: each thread starts writing 16 columns of its lane.
__device__ inline void tmem_store(uint32_t address, const uint32_t (&words)[16]) {
  asm volatile(
      "tcgen05.st.sync.aligned.32x32b.x16.b32 [%0], {%1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11,"
      " %12, %13, %14, %15, %16};" ::"r"(tmem_of_warp(address)),
      HAWKEYE_SIXTEEN("r", words, 0)
      : "memory");
}

#undef HAWKEYE_SIXTEEN
#undef HAWKEYE_FOUR

__device__ inline void tmem_store_wait() {
  asm volatile("tcgen05.wait::st.sync.aligned;" ::: "memory");
}

}  // namespace hawkeye

#endif
