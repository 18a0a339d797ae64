// Shared memory: 32-bit addresses, swizzled tiles and ldmatrix.
#ifndef HAWKEYE_CUDA_SHARED_H
#define HAWKEYE_CUDA_SHARED_H

#include <stdint.h>

namespace hawkeye {

/// The address that the instructions in these headers take.
__device__ inline uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

/// The block's dynamic shared memory as a T, aligned to 1,024 bytes as swizzled tiles need.
template <typename T>
__device__ inline T& dynamic_shared() {
  extern __shared__ __align__(1024) unsigned char hawkeye_dynamic_shared[];
  return *reinterpret_cast<T*>(hawkeye_dynamic_shared);
}

/// A tile is stored as panels, each a dense array of rows this many bytes wide: a [64, 128] BF16
/// tile under k128B is two panels of [64, 64]. A panel is aligned to 8 of its rows.
enum class Swizzle { kNone = 16, k32B = 32, k64B = 64, k128B = 128 };

/// Where byte `column` of `row` lies in a panel, as TMA and the tensor cores see it. Address bits
/// 7 and up are XORed into bits 4 and up, so one 16-byte column of 8 rows covers all 32 banks.
template <Swizzle kSwizzle = Swizzle::k128B>
__host__ __device__ constexpr uint32_t swizzled_offset(uint32_t row, uint32_t column) {
  constexpr uint32_t kRowBytes = static_cast<uint32_t>(kSwizzle);
  return row * kRowBytes + (column ^ ((row * kRowBytes >> 3) & (kRowBytes - 16)));
}

/// Loads four 8x8 matrices of 16-bit elements. Lane l gives the address of row l % 8 of matrix
/// l / 8, and gets in r[i] columns 2 (l % 4) and the next of row l / 4 of matrix i.
/// For a 16x16 A operand, lane l points at row l % 16, column 8 (l / 16).
__device__ inline void ldmatrix_x4(uint32_t (&r)[4], uint32_t address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
               : "r"(address)
               : "memory");
}

/// The same, with each matrix transposed.
__device__ inline void ldmatrix_x4_trans(uint32_t (&r)[4], uint32_t address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
               : "r"(address)
               : "memory");
}

}  // namespace hawkeye

#endif
