// Number formats, from their definitions.
#include <bit>
#include <cmath>

#include "machine.hpp"

namespace emulator {

float bf16_value(uint16_t code) { return std::bit_cast<float>(uint32_t{code} << 16); }

float f16_value(uint16_t code) { return std::bit_cast<_Float16>(code); }

uint16_t bf16_code(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

float e4m3_value(uint8_t code) {
  const int exponent = code >> 3 & 15, mantissa = code & 7;
  if (exponent == 15 && mantissa == 7) return __builtin_nanf("");
  const float size = exponent ? float((8 + mantissa) << exponent) / 1024 : float(mantissa) / 512;
  return code & 0x80 ? -size : size;
}

float e2m1_value(uint8_t code) {
  constexpr float kSizes[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
  return code & 8 ? -kSizes[code & 7] : kSizes[code & 7];
}

float e8m0_value(uint8_t code) {
  return code == 255 ? __builtin_nanf("") : std::ldexp(1.0f, code - 127);
}

}  // namespace emulator

// Clang calls this to round to __bf16, and GCC's support library only has it from version 13.
// The result is the low half of a float's register: returning a __bf16 would call this again.
extern "C" float __truncsfbf2(float value) {
  return std::bit_cast<float>(uint32_t{emulator::bf16_code(value)});
}
