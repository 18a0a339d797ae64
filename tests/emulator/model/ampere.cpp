// Ampere's warp-wide matrix instructions, cp.async and named barriers, after the PTX ISA.
#include <array>
#include <bit>
#include <cstring>

#include "shared_memory.hpp"
#include "warp_registers.hpp"

namespace emulator {
namespace {

uint16_t f16_code(float value) { return std::bit_cast<uint16_t>(static_cast<_Float16>(value)); }

void ldmatrix_x4(const Instruction& in) {
  const WarpRegisters rows(in, 4, 1);
  require(in[4] % 16 == 0, "a misaligned row of ldmatrix");
  for (size_t matrix = 0; matrix < 4; ++matrix) {
    const auto element = [&](size_t row, size_t column) {
      uint16_t value = 0;
      std::memcpy(&value, shared_bytes(rows.word(8 * matrix + row, 0) + 2 * column, 2), 2);
      return value;
    };
    in.set(matrix, own_pair(element, in.has(".trans")));
  }
  gather(&in, 0);  // No lane overwrites a row that another has yet to read.
}

void movmatrix(const Instruction& in) {
  const WarpRegisters matrix(in, 1, 1);
  in.set(0,
         own_pair([&](size_t row, size_t column) { return matrix.element(0, row, column); }, true));
}

void mma_m16n8k16(const Instruction& in) {
  const bool wide = in.has(".f32");
  const size_t outputs = wide ? 4 : 2, addend = outputs + 6;
  const auto value = in.has(".bf16") ? bf16_value : f16_value;
  const WarpRegisters inputs(in, outputs, 6);
  std::array<float, 4> sums{};
  for (size_t i = 0; i < 4; ++i) {
    sums[i] = wide ? __uint_as_float(in[addend + i]) : f16_value(in[addend + i / 2] >> i % 2 * 16);
    for (size_t k = 0; k < 16; ++k) {
      sums[i] += value(inputs.element(k / 8 * 2 + i / 2, lane() / 4, k % 8)) *
                 value(inputs.element(4 + k / 8, lane() % 4 * 2 + i % 2, k % 8));
    }
  }
  for (size_t i = 0; i < outputs; ++i) {
    in.set(i, wide ? __float_as_uint(sums[i])
                   : f16_code(sums[2 * i]) | uint32_t{f16_code(sums[2 * i + 1])} << 16);
  }
}

// The target is undefined until the thread waits for the copy.
void cp_async_16(const Instruction& in) {
  require(in[0] % 16 == 0 && in[1] % 16 == 0, "a misaligned cp.async");
  unsigned char* to = shared_bytes(in[0], 16);
  const auto* from = reinterpret_cast<const unsigned char*>(in[1]);
  const size_t bytes = std::strstr(in.text, "16, ") ? in[3] : 16;
  std::memset(to, 0xff, 16);
  thread().open_copies.push_back([=] {
    std::memset(to, 0, 16);
    if (bytes > 0) std::memcpy(to, from, bytes);
  });
}

void named_barrier_sync(const Instruction& in) {
  unsigned& arrivals = block().named_arrivals[in[0]];
  const unsigned all = (arrivals++ / in[1] + 1) * in[1];
  wait_until("a named barrier", [&arrivals, all] { return arrivals >= all; });
}

void fma_bf16x2(const Instruction& in) {
  uint32_t pair = 0;
  for (const unsigned shift : {0, 16}) {
    const auto half = [&](size_t i) { return bf16_value(in[i] >> shift); };
    pair |= uint32_t{bf16_code(half(1) * half(2) + half(3))} << shift;
  }
  in.set(0, pair);
}

const bool kAdded = add_handlers({
    {"ldmatrix.sync.aligned.m8n8.x4", ldmatrix_x4},
    {"movmatrix", movmatrix},
    {"mma.sync.aligned.m16n8k16", mma_m16n8k16},
    {"cp.async.cg", cp_async_16},
    {"cp.async.commit_group",
     [](const Instruction&) {
       thread().copies.push_back(std::exchange(thread().open_copies, {}));
     }},
    {"cp.async.wait_group", [](const Instruction& in) { finish_copies(in[0]); }},
    {"bar.sync", named_barrier_sync},
    {"bar.arrive", [](const Instruction& in) { ++block().named_arrivals[in[0]]; }},
    {"fma.rn.bf16x2", fma_bf16x2},
    {"rcp.approx",
     [](const Instruction& in) { in.set(0, __float_as_uint(1 / __uint_as_float(in[1]))); }},
    {"ex2.approx",
     [](const Instruction& in) {
       in.set(0, __float_as_uint(__builtin_exp2f(__uint_as_float(in[1]))));
     }},
    {"mov.b32",
     [](const Instruction& in) {
       require(std::strstr(in.text, "mov.b32 {"), "only the mov that splits a word has a model");
       in.set(0, in[2] & 0xffff), in.set(1, in[2] >> 16);
     }},
    {"cvt.f32.f16", [](const Instruction& in) { in.set(0, __float_as_uint(f16_value(in[1]))); }},
    {"cvt.rn.f16x2.f32",
     [](const Instruction& in) {
       in.set(0,
              uint32_t{f16_code(__uint_as_float(in[1]))} << 16 | f16_code(__uint_as_float(in[2])));
     }},
});

}  // namespace
}  // namespace emulator
