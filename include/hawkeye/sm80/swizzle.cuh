// The XOR swizzle that keeps ldmatrix and 16-byte stores free of bank conflicts.
#pragma once

#include <stdint.h>

namespace hawkeye {

/// Byte offset of 16-byte chunk `chunk` of `row`, in a tile whose rows are `kRowBytes` long. The
/// same chunk of 8 consecutive rows lands in 8 different bank groups. For rows of 32, 64 or 128
/// bytes this is also the layout that TMA's swizzle of that width writes, in a tile aligned to 1024
/// bytes.
template <int kRowBytes>
__host__ __device__ constexpr uint32_t swizzled_offset(int row, int chunk) {
  static_assert(kRowBytes == 32 || kRowBytes == 64 || kRowBytes % 128 == 0);
  constexpr int kChunks = kRowBytes < 128 ? kRowBytes / 16 : 8;
  constexpr int kRowsPerLine = 8 / kChunks;
  return row * kRowBytes + (chunk ^ ((row / kRowsPerLine) & (kChunks - 1))) * 16;
}

}  // namespace hawkeye
