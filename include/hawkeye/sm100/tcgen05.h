// tcgen05.mma: one thread starts D[M, N] (+)= A[M, K] B[N, K]^T, with K = 32 bytes and D in tensor
// memory. It runs in the background, until a commit reports it:
//
//   for (int k = 0; k < 128; k += 32)
//     tcgen05_mma_bf16(d, tcgen05_k_major(a + k), tcgen05_k_major(b + k),
//                      instruction_bf16(128, 256), k > 0);
//   tcgen05_commit(done);
//   ... readers: done.wait(phase); tcgen05_fence_after_sync(); tmem_load(sums, d + column);
//
// With kBlocks = 2, the even block of a pair issues for both, and M is 256. At the same addresses,
// each block holds its 128 rows of A and of D, and its half of B's rows.
#ifndef HAWKEYE_SM100_TCGEN05_H
#define HAWKEYE_SM100_TCGEN05_H

#include <hawkeye/sm100/descriptors.h>
#include <hawkeye/sm100/tmem.h>
#include <hawkeye/sm90/mbarrier.h>

namespace hawkeye {

// Operands %0 to %3 are D, A, B and the instruction descriptor; any scales follow as %6 and %7.
#define HAWKEYE_MMA(kind, operands, a_operand, ...)                            \
  asm volatile(                                                                \
      "{.reg .pred add; setp.ne.b32 add, %4, 0;\n"                             \
      "tcgen05.mma.cta_group::%5.kind::" kind " " operands ", add;}" ::"r"(d), \
      a_operand, "l"(b), "r"(instruction), "r"(int{accumulate}),               \
      "n"(kBlocks)__VA_OPT__(, ) __VA_ARGS__                                   \
      : "memory")

template <int kBlocks = 1>
__device__ inline void tcgen05_mma_bf16(uint32_t d, uint64_t a, uint64_t b, uint32_t instruction,
                                        bool accumulate) {
  HAWKEYE_MMA("f16", "[%0], %1, %2, %3", "l"(a));
}

/// With A in tensor memory: row r in lane r, a pair of values a column, so 8 columns a K step.
template <int kBlocks = 1>
__device__ inline void tcgen05_mma_bf16_from_tmem(uint32_t d, uint32_t a, uint64_t b,
                                                  uint32_t instruction, bool accumulate) {
  HAWKEYE_MMA("f16", "[%0], [%1], %2, %3", "r"(a));
}

template <int kBlocks = 1>
__device__ inline void tcgen05_mma_e4m3(uint32_t d, uint64_t a, uint64_t b, uint32_t instruction,
                                        bool accumulate) {
  HAWKEYE_MMA("f8f6f4", "[%0], %1, %2, %3", "l"(a));
}

/// 64 values of K, with 2 scales a row. `a_scales` is a scale tile in tensor memory. `b_scales` is
/// one for each 128 of all N rows, side by side, in both blocks of a pair.
template <int kBlocks = 1>
__device__ inline void tcgen05_mma_mxfp4(uint32_t d, uint64_t a, uint64_t b, uint32_t instruction,
                                         uint32_t a_scales, uint32_t b_scales, bool accumulate) {
  HAWKEYE_MMA("mxf4.block_scale.scale_vec::2X", "[%0], %1, %2, %3, [%6], [%7]", "l"(a),
              "r"(a_scales), "r"(b_scales));
}

/// The same with 4 scales a row, whose sign bits must be clear.
template <int kBlocks = 1>
__device__ inline void tcgen05_mma_nvfp4(uint32_t d, uint64_t a, uint64_t b, uint32_t instruction,
                                         uint32_t a_scales, uint32_t b_scales, bool accumulate) {
  HAWKEYE_MMA("mxf4nvf4.block_scale.scale_vec::4X", "[%0], %1, %2, %3, [%6], [%7]", "l"(a),
              "r"(a_scales), "r"(b_scales));
}

#undef HAWKEYE_MMA

/// Copies a scale tile from shared memory to every quarter of tensor memory's lanes; in a pair,
/// each block its own. The thread's later MMAs see it with no wait.
template <int kBlocks = 1>
__device__ inline void tcgen05_copy_scales(uint32_t to, uint32_t tile) {
  asm volatile("tcgen05.cp.cta_group::%2.32x128b.warpx4 [%0], %1;" ::"r"(to),
               "l"(scale_tile_descriptor(tile)), "n"(kBlocks)
               : "memory");
}

/// Arrives once on `barrier` when all of this thread's earlier MMAs and copies are done. In a pair,
/// which is then the whole cluster, it arrives in both blocks.
template <int kBlocks = 1>
__device__ inline void tcgen05_commit(Mbarrier& barrier) {
  if constexpr (kBlocks == 1) {
    asm volatile(
        "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];" ::"r"(
            barrier.address())
        : "memory");
  } else {
    asm volatile(
        "tcgen05.commit.cta_group::2.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64"
        " [%0], %1;" ::"r"(barrier.address()),
        "h"(uint16_t{0b11})
        : "memory");
  }
}

}  // namespace hawkeye

#endif
