// Matrix products of 8-bit and 4-bit operands as calls pose them, on NVIDIA and AMD chips alike.
#ifndef HAWKEYE_PRODUCT_QUANTIZED_MATMUL_H
#define HAWKEYE_PRODUCT_QUANTIZED_MATMUL_H

#include <hawkeye/product/matmul.h>
#include <hawkeye/shapes.h>

namespace hawkeye {

/// The product of inputs 0 and 2 of a call that begins (a, a_scale, w, w_scale).
inline Matmul matmul_with_scales(const hawkeye_call* call, hawkeye_dtype dtype, int inputs) {
  if (!has_arity(call, inputs, 1)) return {};
  const hawkeye_tensor operands[] = {call->in[0], call->in[2]};
  const hawkeye_call plain = {.in = operands, .n_in = 2, .out = call->out, .n_out = 1};
  return Matmul::of(&plain, dtype);
}

/// e4m3 operands with an FP32 scale for each row of each. Empty for any other kind of call.
struct RowScaledMatmul : Matmul {
  const float* a_scales = nullptr;
  const float* w_scales = nullptr;

  static RowScaledMatmul of(const hawkeye_call* call) {
    const Matmul p = matmul_with_scales(call, HAWKEYE_F8_E4M3, 4);
    if (p.m == 0 || !has_shape(call->in[1], HAWKEYE_F32, {p.m}) ||
        !has_shape(call->in[3], HAWKEYE_F32, {p.n})) {
      return {};
    }
    return {p, data<float>(call->in[1]), data<float>(call->in[3])};
  }
};

// Both put the code's fields at the low end of a float's, then correct the exponent's bias. That
// covers subnormal codes too.
__device__ inline float e4m3_value(uint32_t code) {
  if ((code & 0x7f) == 0x7f) return __uint_as_float(0x7fc00000u);
  return __uint_as_float((code & 0x80) << 24 | (code & 0x7f) << 20) * 0x1p120f;
}

__device__ inline float e2m1_value(uint32_t code) {
  return __uint_as_float((code & 8) << 28 | (code & 7) << 22) * 0x1p126f;
}

struct Mxfp4 {
  static constexpr int kBlockValues = 32;
  static constexpr hawkeye_dtype kScaleType = HAWKEYE_U8;
  __device__ static float scale(uint32_t code) {
    return code == 0 ? 0x1p-127f : __uint_as_float(code << 23);
  }
};

struct Nvfp4 {
  static constexpr int kBlockValues = 16;
  static constexpr hawkeye_dtype kScaleType = HAWKEYE_F8_E4M3;
  __device__ static float scale(uint32_t code) { return e4m3_value(code); }
};

/// e2m1 pairs with a scale for each block of K, where K is a multiple of 128. With `inputs` = 5, a
/// last input scales the whole product. Empty for any other kind of call.
template <typename Format>
struct Fp4Matmul : Matmul {
  const uint8_t* a_scales = nullptr;
  const uint8_t* w_scales = nullptr;
  const float* alpha = nullptr;

  static Fp4Matmul of(const hawkeye_call* call, int inputs = 4) {
    Fp4Matmul p{matmul_with_scales(call, HAWKEYE_U8, inputs)};
    if (p.m == 0 || p.row_bytes % 64 != 0 ||
        !has_shape(call->in[1], Format::kScaleType, {p.m, p.blocks()}) ||
        !has_shape(call->in[3], Format::kScaleType, {p.n, p.blocks()}) ||
        (inputs == 5 && !has_shape(call->in[4], HAWKEYE_F32, {1}))) {
      return {};
    }
    p.a_scales = data<uint8_t>(call->in[1]);
    p.w_scales = data<uint8_t>(call->in[3]);
    if (inputs == 5) p.alpha = data<float>(call->in[4]);
    return p;
  }

  /// Scales in a row.
  __host__ __device__ int64_t blocks() const { return row_bytes * 2 / Format::kBlockValues; }
};

}  // namespace hawkeye

#endif
