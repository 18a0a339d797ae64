// LDS: direct copies from global memory, and reads of MFMA operands.
#ifndef HAWKEYE_GFX950_LDS_H
#define HAWKEYE_GFX950_LDS_H

#include <hawkeye/gfx950/wave.h>

namespace hawkeye {

/// Lane l copies kBytes from `base + offset` to `to + kBytes * l`, past the registers. `to` and
/// `base` are the same in all lanes. Nothing waits for it but wait_for_copies, not __syncthreads.
///
/// This is assembly because the compiler, when it knows of a copy, may drain all of them before any
/// LDS read. The s_nop covers the wait states after a write of M0 or of the base's registers.
template <int kBytes = 16>
__device__ inline void global_load_lds(void* to, const void* base, uint32_t offset) {
  static_assert(kBytes == 4 || kBytes == 16);
  // The low half of a pointer into LDS is its address there.
  const uint32_t address = __builtin_amdgcn_readfirstlane(uint32_t(uintptr_t(to)));
  if constexpr (kBytes == 16) {
    asm volatile("s_nop 4\n\tglobal_load_lds_dwordx4 %0, %1" ::"v"(offset), "s"(base),
                 "{m0}"(address)
                 : "memory");
  } else {
    asm volatile("s_nop 4\n\tglobal_load_lds_dword %0, %1" ::"v"(offset), "s"(base), "{m0}"(address)
                 : "memory");
  }
}

/// Waits for all but this wave's last kPending global accesses, of any kind. Other waves may read
/// what it copied after the next barrier. Also needed before the wave ends.
template <int kPending = 0>
__device__ inline void wait_for_copies() {
  static_assert(kPending < 64);
  asm volatile("s_waitcnt vmcnt(%0)" ::"n"(kPending) : "memory");
}

/// Consecutive rows in global memory, the same in all lanes. What lies past the last is replaced by
/// its final 16 bytes, so a ragged tile needs no branch.
struct GlobalRows {
  const uint8_t* first;
  uint32_t stride;      ///< In bytes. Stride times rows stays under 4 GB.
  uint32_t last_chunk;  ///< Offset of the final 16 bytes.

  __device__ static GlobalRows of(const void* first, int rows, uint32_t stride, uint32_t bytes) {
    return {static_cast<const uint8_t*>(first), stride, (rows - 1) * stride + bytes - 16};
  }

  /// By one wave: starts copying kRowBytes from `byte` on, of kRows rows from `row` on, to the same
  /// rows of a panel in lds_offset's layout. Each kilobyte is one instruction.
  template <int kRows, int kRowBytes = 128>
  __device__ void copy(uint8_t* panel, uint32_t row, uint32_t byte) const {
    constexpr int kRowsPerCopy = 16 * kWaveLanes / kRowBytes;
    static_assert(kRows % kRowsPerCopy == 0);
    const RowByte place = copied_place<kRowBytes>(lane_index());
    uint32_t offset = (row + place.row) * stride + place.byte + byte;
    asm("" : "+v"(offset));  // Or every copy keeps an offset of its own in a register.
#pragma unroll
    for (int i = 0; i < kRows; i += kRowsPerCopy) {
      global_load_lds(panel + (row + i) * kRowBytes, first, min(offset + i * stride, last_chunk));
    }
  }
};

/// The MFMA operand in 16 rows from `row` and 64 bytes from `byte` of a panel whose rows run along
/// K. `row` is a multiple of 8.
__device__ inline Words4 read_operand(const uint8_t* panel, int row, int byte) {
  const RowByte place = operand_place(lane_index());
  return *reinterpret_cast<const Words4*>(panel + row * 128 +
                                          lds_offset(place.row, byte + place.byte));
}

/// Each lane points at four 16-bit values, and each row of 16 lanes is transposed: value i of lane
/// l is value l % 4 of what lane 4i + l / 4 of its row points at. All 64 lanes must be active.
__device__ inline Words2 ds_read_tr16(const void* from) {
  using InLds = __attribute__((address_space(3))) Registers<short, 4>*;
  return __builtin_bit_cast(
      Words2, __builtin_amdgcn_ds_read_tr16_b64_v4i16(InLds(const_cast<void*>(from))));
}

/// The BF16 operand in 32 rows from `row` and 16 columns from `byte` of a panel with K along its
/// columns, such as V in attention. K comes in the order of two accumulators side by side: lane l
/// has K = 4 (l / 16) + {0, 1, 2, 3, 16, 17, 18, 19}. The other operand must have that order too.
template <int kRowBytes = 128>
__device__ inline Words4 read_transposed_operand(const uint8_t* panel, int row, int byte) {
  const RowByte place = transposed_place(lane_index());
  const uint8_t* from =
      panel + row * kRowBytes + lds_offset<kRowBytes>(place.row, byte + place.byte);
  return join(ds_read_tr16(from), ds_read_tr16(from + 16 * kRowBytes));
}

}  // namespace hawkeye

#endif
