// NVIDIA's shared-memory addresses: the block's rank from bit 24 on, over an offset.
#pragma once

#include "machine.hpp"

namespace emulator {

constexpr uint32_t kRankShift = 24, kOffsetMask = (1u << kRankShift) - 1;

inline uint32_t in_block(uint64_t address, uint64_t rank) {
  return (address & kOffsetMask) | rank << kRankShift;
}

/// Checks that the bytes exist, in a block that is still running.
unsigned char* shared_bytes(uint32_t address, size_t bytes);

/// Swizzle<B, 4, 3> of the PTX ISA, for rows of `row_bytes`. 16 means none.
inline uint32_t swizzle(uint32_t address, uint32_t row_bytes) {
  return address ^ (address >> 7 & (row_bytes / 16 - 1)) << 4;
}

/// Counts arrivals, and bytes that are expected (positive) or have landed (negative).
void signal_mbarrier(uint32_t address, int arrivals, int64_t bytes);

}  // namespace emulator
