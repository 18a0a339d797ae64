// Matrices that lie across the registers of a warp.
#pragma once

#include <array>
#include <cstring>

#include "machine.hpp"

namespace emulator {

/// Operands that every lane of the warp gives. Valid until the warp's next collective step.
class WarpRegisters {
 public:
  WarpRegisters(const Instruction& in, size_t first, size_t count) {
    std::array<uint32_t, 8> own{};
    for (size_t i = 0; i < count; ++i) own.at(i) = in[first + i];
    lanes_ = gather(own.data(), sizeof(own));
  }

  uint32_t word(size_t from_lane, size_t index) const {
    uint32_t value = 0;
    std::memcpy(&value, lanes_ + from_lane * kLaneBytes + 4 * index, 4);
    return value;
  }

  /// One register, over all lanes, is an 8 x 8 matrix of 16-bit elements.
  uint16_t element(size_t index, size_t row, size_t column) const {
    return word(4 * row + column / 2, index) >> column % 2 * 16;
  }

 private:
  const unsigned char* lanes_;
};

/// This lane's register of the 8 x 8 matrix `element(row, column)`.
uint32_t own_pair(const auto& element, bool transposed) {
  const unsigned row = lane() / 4, column = lane() % 4 * 2;
  return transposed ? element(column, row) | uint32_t{element(column + 1, row)} << 16
                    : element(row, column) | uint32_t{element(row, column + 1)} << 16;
}

}  // namespace emulator
