// Index arithmetic for MI350, free of device code so that the host can test it.
#ifndef HAWKEYE_GFX950_LAYOUTS_H
#define HAWKEYE_GFX950_LAYOUTS_H

#include <stdint.h>

namespace hawkeye {

constexpr int kWaveLanes = 64;

/// Where `byte` of `row` lies in an LDS panel with rows of 64 or 128 bytes. Address bits 7 and up
/// are XORed into bits 4 and up, which spreads both kinds of operand read over all 64 banks.
template <int kRowBytes = 128>
constexpr uint32_t lds_offset(uint32_t row, uint32_t byte) {
  static_assert(kRowBytes == 64 || kRowBytes == 128);
  return row * kRowBytes + (byte ^ ((row * kRowBytes >> 3) & (kRowBytes - 16)));
}

/// A place in a row-major matrix.
struct RowByte {
  uint32_t row, byte;
};

/// What a lane reads, 16 bytes, for an MFMA operand of 16 rows by 64 bytes of K.
constexpr RowByte operand_place(uint32_t lane) { return {lane % 16, lane / 16 * 16}; }

/// What a lane points at, 8 bytes, for ds_read_tr16 to transpose 16 rows of 16 BF16 values.
constexpr RowByte transposed_place(uint32_t lane) { return {lane / 4, lane % 4 * 8}; }

/// What a lane must fetch for a direct copy, which puts it at 16 * lane, to build lds_offset's
/// layout: the XOR is its own inverse, so it moves to the source.
template <int kRowBytes = 128>
constexpr RowByte copied_place(uint32_t lane) {
  const uint32_t row = lane * 16 / kRowBytes;
  return {row, lds_offset<kRowBytes>(row, lane * 16 % kRowBytes) % kRowBytes};
}

/// The first of the 8 columns, out of 32, that a lane holds after gather_columns.
constexpr int gathered_column(int lane) { return lane / 16 % 2 * 16 + lane / 32 * 8; }

constexpr uint32_t kChiplets = 8;

/// Blocks are dealt to the chiplets in turn, and each chiplet has its own L2. This renumbers them
/// so that each chiplet gets one consecutive run. It is a permutation for every count.
constexpr uint32_t chiplet_order(uint32_t block, uint32_t blocks) {
  const uint32_t chiplet = block % kChiplets, longer_runs = blocks % kChiplets;
  return chiplet * (blocks / kChiplets) + (chiplet < longer_runs ? chiplet : longer_runs) +
         block / kChiplets;
}

}  // namespace hawkeye

#endif
