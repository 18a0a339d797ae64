// MI350's instructions, after AMD's CDNA4 instruction set reference.
#include <hip/hip_runtime.h>

#include <cstring>

#include "machine.hpp"

namespace emulator {
namespace {

constexpr int kE4m3 = 0, kE2m1 = 4;

template <typename T>
const T& of_lane(const unsigned char* values, unsigned lane) {
  return *reinterpret_cast<const T*>(values + lane * kLaneBytes);
}

// Value k of a row of A (side 0) or a column of B, by the tables of 7.1.5.1.
float element(const unsigned char* lanes, int side, int format, unsigned row, unsigned k) {
  const auto bytes = [&](unsigned group) {
    return of_lane<MfmaLane>(lanes, row + 16 * group).bytes[side];
  };
  if (format == kE4m3) return e4m3_value(bytes(k / 16 % 4)[k / 64 * 16 + k % 16]);
  if (format == kE2m1) return e2m1_value(bytes(k / 32)[k % 32 / 2] >> k % 2 * 4 & 15);
  require(format == kMfmaBf16, "no model of this MFMA format");
  return bf16_value(bytes(k / 8)[k % 8 * 2] | bytes(k / 8)[k % 8 * 2 + 1] << 8);
}

// The bytes are undefined from the start of a copy until its wave waits for it.
void global_load_lds(const Instruction& in) {
  const size_t bytes = in.has("dwordx4") ? 16 : 4;
  // M0 holds the low half of a static variable's address, which is near the kernel's own strings.
  const auto near = reinterpret_cast<uintptr_t>(in.text);
  auto* to = reinterpret_cast<unsigned char*>(near + static_cast<int32_t>(in[2] - near));
  to += bytes * lane();
  const auto* from = reinterpret_cast<const unsigned char*>(in[1] + in[0]);
  require((in[1] + in[0]) % 4 == 0, "a direct copy from a misaligned address");
  std::memset(to, 0xff, bytes);
  thread().copies.push_back({[=] { std::memcpy(to, from, bytes); }});
}

const bool kAdded = add_handlers({
    {"global_load_lds_", global_load_lds},
    {"s_nop", [](const Instruction&) {}},
    {"s_barrier", [](const Instruction&) { sync_block(); }},
    {"s_waitcnt",
     [](const Instruction& in) {
       if (std::strstr(in.text, "vmcnt")) finish_copies(in[1]);
     }},
});

}  // namespace

// 7.1.4.2: D[i, j] is item i % 4 of lane j + 16 (i / 4). 7.2.1: lane r + 16b scales block b of row
// r.
void mfma(float* sums, const MfmaLane& own, int a_format, int b_format) {
  const unsigned char* lanes = gather(&own, sizeof(own));
  const unsigned j = lane() % 16, blocks = a_format == kMfmaBf16 ? 1 : 4;
  for (unsigned b = 0; b < blocks; ++b) {
    float column[32];
    for (unsigned k = 0; k < 32; ++k) column[k] = element(lanes, 1, b_format, j, 32 * b + k);
    const double b_scale = e8m0_value(of_lane<MfmaLane>(lanes, j + 16 * b).scales[1]);
    for (unsigned item = 0; item < 4; ++item) {
      const unsigned i = lane() / 16 * 4 + item;
      float dot = 0;
      for (unsigned k = 0; k < 32; ++k)
        dot += element(lanes, 0, a_format, i, 32 * b + k) * column[k];
      sums[item] +=
          float(dot * b_scale * e8m0_value(of_lane<MfmaLane>(lanes, i + 16 * b).scales[0]));
    }
  }
}

unsigned dpp_source(unsigned control) {
  constexpr unsigned kLastQuadPerm = 0xff, kRowMirror = 0x140, kRowHalfMirror = 0x141;
  if (control <= kLastQuadPerm) return (lane() & ~3u) + (control >> lane() % 4 * 2 & 3);
  if (control == kRowMirror) return (lane() & ~15u) + 15 - lane() % 16;
  require(control == kRowHalfMirror, "no model of this DPP control");
  return (lane() & ~7u) + 7 - lane() % 8;
}

// The reference does not spell out the permutation. This is the one in AMD's own translation of the
// instruction for CDNA3.
uint64_t read_transposed(const void* from) {
  require(reinterpret_cast<uintptr_t>(from) % 8 == 0, "a transposing read is misaligned");
  const unsigned char* lanes = gather(from, 8);
  uint64_t result = 0;
  for (unsigned i = 0; i < 4; ++i) {
    const unsigned source = (lane() & 0x30) + (lane() & 0xc) / 4 + 4 * i;
    result |= (of_lane<uint64_t>(lanes, source) >> lane() % 4 * 16 & 0xffff) << 16 * i;
  }
  return result;
}

}  // namespace emulator
