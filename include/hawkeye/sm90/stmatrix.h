// stmatrix: accumulator fragments to shared memory, the inverse of ldmatrix.
#ifndef HAWKEYE_SM90_STMATRIX_H
#define HAWKEYE_SM90_STMATRIX_H

#include <hawkeye/cuda/shared.h>

namespace hawkeye {

/// Stores four 8x8 matrices of 16-bit elements; lane l gives the address of row l % 8 of matrix
/// l / 8. For 16 columns of an accumulator, r[i] is pack_bf16(d[8j + 2i], d[8j + 2i + 1]), and lane
/// l points at row l % 16 of the warp's 16, column 16j + 8 (l / 16).
__device__ inline void stmatrix_x4(uint32_t address, const uint32_t (&r)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address),
               "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3])
               : "memory");
}

/// The same, with each matrix transposed.
__device__ inline void stmatrix_x4_trans(uint32_t address, const uint32_t (&r)[4]) {
  asm volatile(
      "stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address),
      "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3])
      : "memory");
}

}  // namespace hawkeye

#endif
