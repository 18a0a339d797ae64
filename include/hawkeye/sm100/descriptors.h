// The descriptors and layouts of tcgen05, free of device code so that the host can test them.
#ifndef HAWKEYE_SM100_DESCRIPTORS_H
#define HAWKEYE_SM100_DESCRIPTORS_H

#include <stdint.h>

#ifdef __CUDACC__
#define HAWKEYE_EVERYWHERE __host__ __device__
#else
#define HAWKEYE_EVERYWHERE
#endif

namespace hawkeye {

/// Bits 61 to 63 of a matrix descriptor. Neither the place nor the values are wgmma's.
enum class Tcgen05Swizzle : uint64_t { kNone = 0, k128B = 2, k64B = 4, k32B = 6 };

HAWKEYE_EVERYWHERE constexpr uint64_t tcgen05_descriptor(uint32_t address, uint32_t leading_bytes,
                                                         uint32_t stride_bytes,
                                                         Tcgen05Swizzle swizzle) {
  constexpr uint64_t kVersion = uint64_t{1} << 46;
  return (address & 0x3ffff) >> 4 | (leading_bytes >> 4) << 16 | uint64_t{stride_bytes >> 4} << 32 |
         kVersion | static_cast<uint64_t>(swizzle) << 61;
}

/// An operand [M or N, K] in a panel of swizzled 128-byte rows. `address` is the unswizzled address
/// of its first element: the next K step is 32 bytes on, or in the next panel.
HAWKEYE_EVERYWHERE constexpr uint64_t tcgen05_k_major(uint32_t address) {
  return tcgen05_descriptor(address, 16, 8 * 128, Tcgen05Swizzle::k128B);
}

/// A BF16 operand [K, M or N], such as V in attention, in panels of 64 columns that lie
/// `panel_bytes` apart. The next K step is 16 rows on.
HAWKEYE_EVERYWHERE constexpr uint64_t tcgen05_mn_major(uint32_t address, uint32_t panel_bytes) {
  return tcgen05_descriptor(address, panel_bytes, 8 * 128, Tcgen05Swizzle::k128B);
}

/// Flags of an instruction descriptor: which operands' descriptors are MN-major.
constexpr uint32_t kMnMajorA = 1u << 15, kMnMajorB = 1u << 16;

/// Instruction descriptors for D[m, n] in FP32. m is 128, or 256 for a pair of blocks; n is a
/// multiple of 16 up to 256.
HAWKEYE_EVERYWHERE constexpr uint32_t instruction_e4m3(uint32_t m, uint32_t n) {
  constexpr uint32_t kFloatSums = 1u << 4;
  return kFloatSums | (n >> 3) << 17 | (m >> 4) << 24;
}

HAWKEYE_EVERYWHERE constexpr uint32_t instruction_bf16(uint32_t m, uint32_t n) {
  return instruction_e4m3(m, n) | 1u << 7 | 1u << 10;
}

/// e2m1 operands with unsigned e4m3 scales.
HAWKEYE_EVERYWHERE constexpr uint32_t instruction_nvfp4(uint32_t m, uint32_t n) {
  return 1u << 7 | 1u << 10 | (n >> 3) << 17 | (m >> 7) << 27;
}

/// e2m1 operands with e8m0 scales. An instruction takes two of a scale tile's four blocks: those
/// from `first_block`, 0 or 2.
HAWKEYE_EVERYWHERE constexpr uint32_t instruction_mxfp4(uint32_t m, uint32_t n,
                                                        uint32_t first_block) {
  return instruction_nvfp4(m, n) | 1u << 23 | first_block << 4 | first_block << 29;
}

/// A scale tile has the scales of 128 rows for 4 blocks of K, and takes 4 columns of tensor memory.
constexpr int kScaleTileBytes = 512, kScaleTileColumns = 4;

HAWKEYE_EVERYWHERE constexpr int scale_tile_offset(int row, int block) {
  return row % 32 * 16 + row / 32 * 4 + block;
}

/// To tcgen05.cp a scale tile is 32 dense rows of 16 bytes.
HAWKEYE_EVERYWHERE constexpr uint64_t scale_tile_descriptor(uint32_t address) {
  return tcgen05_descriptor(address, 0, 8 * 16, Tcgen05Swizzle::kNone);
}

}  // namespace hawkeye

#undef HAWKEYE_EVERYWHERE

#endif
