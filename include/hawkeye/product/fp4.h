// Decoding block-scaled FP4 operands on chips with no FP4 unit. A byte holds two e2m1 codes, low
// nibble first: a sign bit, and an index into {0, 0.5, 1, 1.5, 2, 3, 4, 6}. A nibble is also what
// a byte permute takes as a selector, so one permute looks up four codes in a table of 8 bytes.
#ifndef HAWKEYE_PRODUCT_FP4_H
#define HAWKEYE_PRODUCT_FP4_H

#include <hawkeye/cuda/bf16.h>
#include <hawkeye/shapes.h>

namespace hawkeye {

/// Two packed operands, each with one scale byte per block of K.
struct Fp4Operands {
  const uint8_t* codes[2];
  const uint8_t* scales[2];
  int64_t rows[2];
  int64_t k;

  /// Reads inputs 0 to 3 as a, a_scale, w, w_scale. False if they and the output do not fit.
  bool read(const hawkeye_call* call, hawkeye_dtype scale_type, int block) {
    k = 2 * call->in[0].shape[1];
    for (int i = 0; i < 2; ++i) {
      const hawkeye_tensor &packed = call->in[2 * i], &scale = call->in[2 * i + 1];
      codes[i] = data<uint8_t>(packed);
      scales[i] = data<uint8_t>(scale);
      rows[i] = packed.shape[0];
      if (!has_shape(packed, HAWKEYE_U8, {rows[i], k / 2}) ||
          !has_shape(scale, scale_type, {rows[i], k / block})) {
        return false;
      }
    }
    return has_shape(call->out[0], HAWKEYE_BF16, {rows[0], rows[1]});
  }

  __host__ __device__ int64_t values() const { return (rows[0] + rows[1]) * k; }
};

/// The four codes in the low half of `codes`, as bytes of `table` with the sign in their top bit.
__device__ inline uint32_t look_up_signed(uint32_t codes, uint2 table) {
  const uint32_t signs = __byte_perm(codes << 4, codes, 0x5140) & 0x80808080;
  return __byte_perm(table.x, table.y, codes & 0x7777) | signs;
}

/// Eight codes times a BF16 scale (in both halves of `scale`), as BF16.
__device__ inline uint4 decode_to_bf16(uint32_t codes, uint32_t scale) {
  constexpr uint2 kHighBytes = {0x3f3f3f00, 0x40404040}, kLowBytes = {0xc0800000, 0xc0804000};
  uint32_t pairs[4];
#pragma unroll
  for (int i = 0; i < 4; i += 2, codes >>= 16) {
    const uint32_t high = look_up_signed(codes, kHighBytes);
    const uint32_t low = __byte_perm(kLowBytes.x, kLowBytes.y, codes & 0x7777);
    pairs[i] = mul_bf16x2(__byte_perm(low, high, 0x5140), scale);
    pairs[i + 1] = mul_bf16x2(__byte_perm(low, high, 0x7362), scale);
  }
  return {pairs[0], pairs[1], pairs[2], pairs[3]};
}

constexpr int kDecodeThreads = 256;
constexpr int kDecodeWords = 8;                                 ///< In flight per thread.
constexpr int kDecodeSpan = kDecodeThreads * kDecodeWords * 8;  ///< Values per call and block.

/// A thread block decodes span `index` of an operand into `copy`, which holds A and then W.
/// Format has `kBlock`, and `scale(byte)`, which gives a BF16 pair.
template <typename Format>
__device__ inline void decode_span(const Fp4Operands& in, int operand, int64_t index, uint4* copy) {
  const int64_t first = index * (kDecodeSpan / 8) + threadIdx.x;
  const int64_t left = in.rows[operand] * in.k / 8 - first;
  const uint32_t* codes = reinterpret_cast<const uint32_t*>(in.codes[operand]) + first;
  const uint8_t* scales = in.scales[operand] + first / (Format::kBlock / 8);
  copy += operand * in.rows[0] * in.k / 8 + first;
  uint32_t words[kDecodeWords], scale_bytes[kDecodeWords];
#pragma unroll
  for (int i = 0; i < kDecodeWords; ++i) {
    if (i * kDecodeThreads >= left) break;
    words[i] = __ldcs(codes + i * kDecodeThreads);
    scale_bytes[i] = __ldg(scales + i * kDecodeThreads / (Format::kBlock / 8));
  }
#pragma unroll
  for (int i = 0; i < kDecodeWords; ++i) {
    if (i * kDecodeThreads >= left) break;
    copy[i * kDecodeThreads] = decode_to_bf16(words[i], Format::scale(scale_bytes[i]));
  }
}

}  // namespace hawkeye

#endif
