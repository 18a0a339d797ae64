// Hopper's wgmma and stmatrix, after the PTX ISA.
#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "shared_memory.hpp"
#include "warp_registers.hpp"

namespace emulator {
namespace {

/// One step of a wgmma operand: 16 elements along K.
using Step = std::array<float, 16>;

/// Row `row` along M or N, in the ISA's canonical layouts.
Step read_step(uint64_t descriptor, bool mn_major, uint32_t row, float (*value)(uint16_t)) {
  constexpr std::array<uint32_t, 4> kRowBytes = {16, 128, 64, 32};
  const auto field = [=](int bit) {
    return static_cast<uint32_t>(descriptor >> bit & 0x3fff) * 16;
  };
  const uint32_t width = kRowBytes[descriptor >> 62], leading = field(16), stride = field(32);
  Step step{};
  for (uint32_t k = 0; k < step.size(); ++k) {
    // A panel has lines of `width` bytes along the contiguous axis.
    const uint32_t line = mn_major ? k : row, byte = 2 * (mn_major ? row : k);
    const bool swapped = mn_major && width == 16;
    const uint32_t address = field(0) + line / 8 * (swapped ? leading : stride) + line % 8 * width +
                             byte / width * (swapped ? stride : leading) + byte % width;
    uint16_t code = 0;
    std::memcpy(&code, shared_bytes(in_block(swizzle(address, width), thread().rank), 2), 2);
    step[k] = value(code);
  }
  return step;
}

/// Half of a step of an e4m3 operand, which is always K-major and here has 128-byte rows.
Step read_e4m3_half(uint64_t descriptor, uint32_t row, uint32_t half) {
  const uint32_t address = (descriptor & 0x3fff) * 16 + row * 128 + 16 * half;
  const unsigned char* codes = shared_bytes(in_block(swizzle(address, 128), thread().rank), 16);
  Step step{};
  std::transform(codes, codes + step.size(), step.begin(), e4m3_value);
  return step;
}

// It sums in FP32, where the real unit keeps fewer bits.
void wgmma_e4m3(const Instruction& in, size_t count) {
  const uint64_t a = in[count], b = in[count + 1];
  require(!std::strstr(in.text, "}, {") && a >> 62 == 1 && b >> 62 == 1,
          "e4m3 wgmma has a model only for two swizzled descriptors");
  const bool accumulate = in[count + 2];
  std::vector<float*> sums(count);
  for (size_t i = 0; i < count; ++i) sums[i] = static_cast<float*>(in.operands[i]->target);
  thread().open_products.push_back([=] {
    for (uint32_t half = 0; half < 2; ++half) {
      const uint32_t first = thread().flat / 32 % 4 * 16 + lane() / 4;
      const std::array rows = {read_e4m3_half(a, first, half), read_e4m3_half(a, first + 8, half)};
      for (uint32_t i = 0; i < count; ++i) {
        const Step column = read_e4m3_half(b, i / 4 * 8 + lane() % 4 * 2 + i % 2, half);
        *sums[i] = std::inner_product(column.begin(), column.end(), rows[i / 2 % 2].begin(),
                                      accumulate || half > 0 ? *sums[i] : 0.0f);
      }
    }
  });
}

// Shared memory is read, and the accumulator written, only when the thread waits.
void wgmma(const Instruction& in) {
  const auto value = in.has(".f16.f16") ? f16_value : bf16_value;
  const size_t count = std::stoul(std::string(in.opcode.substr(in.opcode.find("m64n") + 4))) / 2;
  if (in.has("k32.f32.e4m3.e4m3")) return wgmma_e4m3(in, count);
  require(in.has("k16.f32"), "no model of this wgmma");
  const bool from_registers = std::strstr(in.text, "}, {");
  const size_t second = count + (from_registers ? 4 : 1);
  const uint64_t a = in[count], b = in[second];
  const bool accumulate = in[second + 1], a_mn_major = !from_registers && in[second + 4];
  const bool b_mn_major = in[second + (from_registers ? 4 : 5)];
  std::array<Step, 2> held{};
  if (from_registers) {
    const WarpRegisters fragment(in, count, 4);
    for (size_t i = 0; i < 32; ++i) {
      held[i / 16][i % 16] = value(fragment.element(i / 8 % 2 * 2 + i / 16, lane() / 4, i % 8));
    }
  }
  std::vector<float*> sums(count);
  for (size_t i = 0; i < count; ++i) sums[i] = static_cast<float*>(in.operands[i]->target);

  thread().open_products.push_back([=] {
    std::array<Step, 2> rows = held;
    for (uint32_t half = 0; half < 2 && !from_registers; ++half) {
      rows[half] =
          read_step(a, a_mn_major, thread().flat / 32 % 4 * 16 + 8 * half + lane() / 4, value);
    }
    for (uint32_t i = 0; i < count / 2; ++i) {
      const Step column = read_step(b, b_mn_major, i / 2 * 8 + lane() % 4 * 2 + i % 2, value);
      for (size_t half = 0; half < 2; ++half) {
        float& sum = *sums[i / 2 * 4 + 2 * half + i % 2];
        sum = std::inner_product(column.begin(), column.end(), rows[half].begin(),
                                 accumulate ? sum : 0.0f);
      }
    }
  });
}

void wgmma_wait(const Instruction& in) {
  for (auto& groups = thread().products; groups.size() > in[0]; groups.pop_front()) {
    for (const Action& product : groups.front()) product();
  }
  gather(&in, 0);
}

void stmatrix_x4(const Instruction& in) {
  const WarpRegisters matrices(in, 1, 4);
  require(in[0] % 16 == 0, "a misaligned row of stmatrix");
  const size_t matrix = lane() / 8, row = lane() % 8;
  std::array<uint16_t, 8> line{};
  for (size_t i = 0; i < line.size(); ++i) {
    line[i] =
        in.has(".trans") ? matrices.element(matrix, i, row) : matrices.element(matrix, row, i);
  }
  std::memcpy(shared_bytes(in[0], 16), line.data(), 16);
}

const bool kAdded = add_handlers({
    {"wgmma.mma_async", wgmma},
    {"wgmma.commit_group",
     [](const Instruction&) {
       thread().products.push_back(std::exchange(thread().open_products, {}));
     }},
    {"wgmma.wait_group", wgmma_wait},
    {"wgmma.fence", [](const Instruction&) {}},
    {"setmaxnreg", [](const Instruction&) {}},
    {"stmatrix.sync.aligned.m8n8.x4", stmatrix_x4},
});

}  // namespace
}  // namespace emulator
