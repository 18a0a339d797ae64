// Loads and stores of global memory that the rows family spells out.
#include <cstring>

#include "machine.hpp"

namespace emulator {
namespace {

size_t words_in(const Instruction& in) { return in.has(".v4") ? 4 : in.has(".v2") ? 2 : 1; }

char* aligned_address(uint64_t address, size_t bytes) {
  if (address % bytes != 0) fail("a misaligned access to global memory");
  return reinterpret_cast<char*>(address);  // NOLINT(performance-no-int-to-ptr)
}

void load_global(const Instruction& in) {
  const size_t count = words_in(in);
  const size_t bytes = in.has(".u8") ? 1 : in.has(".u16") ? 2 : 4;
  const char* from = aligned_address(in[count], count * bytes);
  for (size_t i = 0; i < count; ++i) {
    uint32_t word = 0;
    std::memcpy(&word, from + i * bytes, bytes);
    in.set(i, word);
  }
}

void store_global(const Instruction& in) {
  const size_t count = words_in(in);
  char* to = aligned_address(in[0], 4 * count);
  for (size_t i = 0; i < count; ++i) {
    const auto word = static_cast<uint32_t>(in[i + 1]);
    std::memcpy(to + 4 * i, &word, 4);
  }
}

const bool kAdded = add_handlers({
    {"ld.global.v", load_global},
    {"ld.global.b32", load_global},
    {"ld.global.u", load_global},
    {"st.global.v", store_global},
});

}  // namespace
}  // namespace emulator
