// Runs of consecutive vector registers, as wide loads and MFMA take them.
#ifndef HAWKEYE_GFX950_REGISTERS_H
#define HAWKEYE_GFX950_REGISTERS_H

#include <hip/hip_runtime.h>
#include <stdint.h>

namespace hawkeye {

/// Aligned to its size, so one instruction moves up to 16 bytes. Arithmetic is elementwise.
template <typename T, int kCount>
using Registers = T __attribute__((ext_vector_type(kCount)));

using Floats4 = Registers<float, 4>;
using Words2 = Registers<uint32_t, 2>;
using Words4 = Registers<uint32_t, 4>;

__device__ inline Words4 join(Words2 low, Words2 high) {
  return {low[0], low[1], high[0], high[1]};
}

}  // namespace hawkeye

#endif
