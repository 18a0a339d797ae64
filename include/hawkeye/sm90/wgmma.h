// wgmma: a warpgroup computes D[64, N] (+)= A[64, K] B[N, K]^T asynchronously, with K = 32 bytes
// (16 BF16 or 32 FP8 values). N is a multiple of 16 up to 256, or 8, 24, 40, 72 or 136.
//
//   wgmma_fence();
//   for (int k = 0; k < 4; ++k)
//     wgmma_bf16(d, descriptor_k_major(a + 32 * k), descriptor_k_major(b + 32 * k), k > 0);
//   wgmma_commit();
//   wgmma_wait<0>();
//   fence_registers(d);
//
// D is `float d[N / 2]`. In lane l of warp w of the warpgroup, d[4j + 2h + c] is
// row 16w + l / 4 + 8h, column 8j + 2 (l % 4) + c.
// A is a descriptor or `uint32_t a[4]`. With 16-bit inputs, a[i] is the pair that D's layout has in
// d[2i] and d[2i + 1], so step k of a next product takes pack_bf16(d[8k + 2i], d[8k + 2i + 1]).
// With FP8, a[2j + h] is row 16w + l / 4 + 8h, four columns from 16j + 4 (l % 4).
#ifndef HAWKEYE_SM90_WGMMA_H
#define HAWKEYE_SM90_WGMMA_H

#include <hawkeye/cuda/shared.h>
#include <hawkeye/sm90/wgmma_shapes.h>

namespace hawkeye {

/// Which axis of an operand is contiguous in shared memory. FP8 operands are always K-major.
enum class Major { kK, kMN };

/// The raw descriptor. Adding bytes / 16 to one moves its address.
template <Swizzle kSwizzle>
__device__ inline uint64_t wgmma_descriptor(uint32_t address, uint32_t leading_bytes,
                                            uint32_t stride_bytes) {
  constexpr uint32_t kMode = kSwizzle == Swizzle::kNone   ? 0
                             : kSwizzle == Swizzle::k128B ? 1
                             : kSwizzle == Swizzle::k64B  ? 2
                                                          : 3;
  const uint32_t low = (address & 0x3ffff) >> 4 | (leading_bytes >> 4) << 16;
  return uint64_t{stride_bytes >> 4 | kMode << 30} << 32 | low;
}

/// An operand whose panel rows (see Swizzle) run along K: [M or N, K], row-major. `address` is the
/// unswizzled address of its first element: the next K step is 32 bytes on, or in the next panel.
/// Only Swizzle::kNone, where a step spans two panels, needs `panel_bytes`.
template <Swizzle kSwizzle = Swizzle::k128B>
__device__ inline uint64_t descriptor_k_major(uint32_t address, uint32_t panel_bytes = 16) {
  return wgmma_descriptor<kSwizzle>(address, panel_bytes, 8 * static_cast<uint32_t>(kSwizzle));
}

/// An operand whose panel rows run along M or N: [K, M or N], row-major, such as V in attention.
/// The next K step is 16 rows on. `panel_bytes` is the distance from one panel to the next.
template <Swizzle kSwizzle = Swizzle::k128B>
__device__ inline uint64_t descriptor_mn_major(uint32_t address, uint32_t panel_bytes) {
  constexpr uint32_t kEightRows = 8 * static_cast<uint32_t>(kSwizzle);
  return kSwizzle == Swizzle::kNone ? wgmma_descriptor<kSwizzle>(address, kEightRows, panel_bytes)
                                    : wgmma_descriptor<kSwizzle>(address, panel_bytes, kEightRows);
}

/// D = A B^T, plus D if `accumulate`. Each Major must match how its descriptor was made.
template <Major kA = Major::kK, Major kB = Major::kK, int kRegisters, typename A>
__device__ inline void wgmma_bf16(float (&d)[kRegisters], const A& a, uint64_t b,
                                  bool accumulate = true) {
  detail::Wgmma<2 * kRegisters>::template issue<detail::WgmmaInput::kBf16, kA == Major::kMN,
                                                kB == Major::kMN>(d, a, b, accumulate);
}

template <Major kA = Major::kK, Major kB = Major::kK, int kRegisters, typename A>
__device__ inline void wgmma_f16(float (&d)[kRegisters], const A& a, uint64_t b,
                                 bool accumulate = true) {
  detail::Wgmma<2 * kRegisters>::template issue<detail::WgmmaInput::kF16, kA == Major::kMN,
                                                kB == Major::kMN>(d, a, b, accumulate);
}

/// Twice the rate, but the unit keeps only about 14 bits of the running sum.
template <int kRegisters, typename A>
__device__ inline void wgmma_e4m3(float (&d)[kRegisters], const A& a, uint64_t b,
                                  bool accumulate = true) {
  detail::Wgmma<2 * kRegisters>::template issue<detail::WgmmaInput::kE4m3, 0, 0>(d, a, b,
                                                                                 accumulate);
}

/// Before the first wgmma, and after ordinary code has touched the registers of D or A.
__device__ inline void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

/// Closes a group of wgmmas.
__device__ inline void wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits until all but the last kPending groups are done with their registers and shared memory.
template <int kPending = 0>
__device__ inline void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

/// No instruction: keeps the compiler from moving uses of these registers across this point. Put it
/// after the wgmma_wait that completes them, and before the wgmma_fence that follows a write.
template <int kRegisters>
__device__ inline void fence_registers(float (&d)[kRegisters]) {
#pragma unroll
  for (int i = 0; i < kRegisters; ++i) asm volatile("" : "+f"(d[i])::"memory");
}

template <int kRegisters>
__device__ inline void fence_registers(uint32_t (&a)[kRegisters]) {
#pragma unroll
  for (int i = 0; i < kRegisters; ++i) asm volatile("" : "+r"(a[i])::"memory");
}

}  // namespace hawkeye

#endif
