// Functions of floats for hooks, good to a few units of FP32's last place. On a GPU they rest on
// the special-function unit; on the CPU they have no branches, so that loops over them vectorize.
// Subnormal results may be flushed to zero.
#ifndef HAWKEYE_HOOKS_MATH_H
#define HAWKEYE_HOOKS_MATH_H

#include <hawkeye/hooks/element.h>
#include <math.h>

#ifdef __CUDACC__
#include <hawkeye/cuda/math.h>
#endif

namespace hawkeye::families::math {

constexpr float kInfinity = __builtin_inff();
constexpr float kBitsPerNat = 1.44269504f, kNatsPerBit = 0.693147181f;

HAWKEYE_HOOK float abs(float x) { return fabsf(x); }

/// Python's `//` and `%` on integers, which round down.
HAWKEYE_HOOK int64_t floor_div(int64_t a, int64_t b) {
  return a / b - ((a % b != 0) & ((a ^ b) < 0));
}
HAWKEYE_HOOK int64_t remainder(int64_t a, int64_t b) { return a - floor_div(a, b) * b; }
HAWKEYE_HOOK auto magnitude(auto integer) { return integer < 0 ? -integer : integer; }

/// The nearest of 0 to length - 1.
HAWKEYE_HOOK auto place_in(auto index, auto length) {
  return index < 0 ? 0 : index < length ? index : length - 1;
}

/// The same, for a place that is written. On a GPU any other index ends the kernel with an error,
/// as it does PyTorch's.
HAWKEYE_HOOK auto checked_place(auto index, auto length) {
#if defined(__CUDA_ARCH__)
  if (index < 0 || index >= length) __trap();
#elif defined(__HIP_DEVICE_COMPILE__)
  if (index < 0 || index >= length) __builtin_trap();
#endif
  return place_in(index, length);
}

/// Horner's rule, with the constant term first.
template <typename... Rest>
HAWKEYE_HOOK float polynomial(float x, float constant, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return constant;
  } else {
    return polynomial(x, rest...) * x + constant;
  }
}

#ifdef __CUDACC__

/// NaN if either is, as in PyTorch.
HAWKEYE_HOOK float max(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

HAWKEYE_HOOK float min(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

/// a - b, never fused with a product in `a`. So a row's largest value, less itself, is exactly 0.
HAWKEYE_HOOK float difference(float a, float b) { return __fsub_rn(a, b); }
HAWKEYE_HOOK float exp2(float x) { return exp2_approx(x); }
HAWKEYE_HOOK float reciprocal(float x) { return reciprocal_approx(x); }

#elif defined(__HIP__)

HAWKEYE_HOOK float max(float a, float b) { return __builtin_elementwise_maximum(a, b); }
HAWKEYE_HOOK float min(float a, float b) { return __builtin_elementwise_minimum(a, b); }

HAWKEYE_HOOK float difference(float a, float b) {
#pragma clang fp contract(off)
  return a - b;
}

HAWKEYE_HOOK float exp2(float x) { return __builtin_amdgcn_exp2f(x); }
HAWKEYE_HOOK float reciprocal(float x) { return __builtin_amdgcn_rcpf(x); }

#endif

#ifdef HAWKEYE_FOR_GPU

HAWKEYE_HOOK float sqrt(float x) { return sqrtf(x); }
HAWKEYE_HOOK float rsqrt(float x) { return rsqrtf(x); }
HAWKEYE_HOOK float log(float x) { return logf(x); }
HAWKEYE_HOOK float round(float x) { return rintf(x); }
HAWKEYE_HOOK float floor(float x) { return floorf(x); }

#else

// NOLINTBEGIN(misc-redundant-expression): b != b is the test for NaN that vectorizes.
HAWKEYE_HOOK float max(float a, float b) { return select((a < b) | (b != b), b, a); }
HAWKEYE_HOOK float min(float a, float b) { return select((a > b) | (b != b), b, a); }
HAWKEYE_HOOK float difference(float a, float b) { return select(a != a, NAN, a) - b; }
// NOLINTEND(misc-redundant-expression)

HAWKEYE_HOOK float exp2(float x) {
  constexpr float kRounder = 0x1.8p23f;  // Adding it leaves the nearest integer in the low bits.
  const float bounded = select(x > 129, 129, x), shifted = bounded + kRounder;
  const float fraction = polynomial(bounded - (shifted - kRounder), 2.0f, 1.38629396f, 0.48044484f,
                                    0.111014676f, 0.0193430368f, 0.00265294476f);
  return select(x < -125, 0, fraction * from_bits((bits_of(shifted) + 126) << 23));
}

HAWKEYE_HOOK float reciprocal(float x) { return 1 / x; }
HAWKEYE_HOOK float sqrt(float x) { return __builtin_sqrtf(x); }
HAWKEYE_HOOK float rsqrt(float x) { return 1 / sqrt(x); }

HAWKEYE_HOOK float log(float x) {
  constexpr uint32_t kRootHalf = 0x3f3504f3;
  const bool tiny = x < 0x1p-126f;
  const uint32_t bits = bits_of(select(tiny, x * 0x1p23f, x)) - kRootHalf;
  const float exponent = static_cast<float>(static_cast<int32_t>(bits) >> 23) - select(tiny, 23, 0);
  const float mantissa = from_bits((bits & 0x7fffff) + kRootHalf);
  const float s = (mantissa - 1) / (mantissa + 1);
  const float series = s * polynomial(s * s, 2.0f, 2.0f / 3, 2.0f / 5, 2.0f / 7, 2.0f / 9);
  const float special = select(x == 0, -kInfinity, select(x < 0, NAN, x));
  return select((x > 0) & (x < kInfinity), exponent * kNatsPerBit + series, special);
}

/// To the nearest integer, and to the even one from half way.
HAWKEYE_HOOK float round(float x) {
  return select(abs(x) < 0x1p23f, copysignf(abs(x) + 0x1p23f - 0x1p23f, x), x);
}

HAWKEYE_HOOK float floor(float x) { return round(x) - select(round(x) > x, 1, 0); }

#endif

HAWKEYE_HOOK float ceil(float x) { return -floor(-x); }
HAWKEYE_HOOK float trunc(float x) { return copysignf(floor(abs(x)), x); }
HAWKEYE_HOOK float sign(float x) { return select(x > 0, 1, 0) - select(x < 0, 1, 0); }
HAWKEYE_HOOK float square(float x) { return x * x; }
HAWKEYE_HOOK float exp(float x) { return exp2(x * kBitsPerNat); }
HAWKEYE_HOOK float sin(float x) { return sinf(x); }
HAWKEYE_HOOK float cos(float x) { return cosf(x); }
HAWKEYE_HOOK float pow(float x, float y) { return powf(x, y); }

HAWKEYE_HOOK float expm1(float x) {
  const float series =
      x * polynomial(x, 1.0f, 1.0f / 2, 1.0f / 6, 1.0f / 24, 1.0f / 120, 1.0f / 720, 1.0f / 5040);
  return select(abs(x) < 0.35f, series, exp(x) - 1);
}

HAWKEYE_HOOK float log1p(float x) {
  const float sum = 1 + x;  // The last factor undoes what this rounds away.
  return select((sum == 1) | (x == kInfinity), x, log(sum) * (x * reciprocal(sum - 1)));
}

HAWKEYE_HOOK float relu(float x) { return max(x, 0); }
HAWKEYE_HOOK float sigmoid(float x) { return reciprocal(1 + exp2(x * -kBitsPerNat)); }
HAWKEYE_HOOK float silu(float x) { return x * sigmoid(x); }
HAWKEYE_HOOK float softplus(float x) { return max(x, 0) + log1p(exp(-abs(x))); }

HAWKEYE_HOOK float tanh(float x) {
  const float series =
      x * polynomial(x * x, 1.0f, -1.0f / 3, 2.0f / 15, -17.0f / 315, 62.0f / 2835);
  return select(abs(x) < 0.3f, series, 1 - 2 * reciprocal(1 + exp2(x * (2 * kBitsPerNat))));
}

/// The chance that a standard normal variable is above |x|, to within 3e-7.
HAWKEYE_HOOK float normal_tail(float x) {
  return exp2(polynomial(abs(x), -1.0f, -1.15109134f, -0.459254776f, -0.0525610723f, 0.00739740333f,
                         -0.00052043575f));
}

HAWKEYE_HOOK float gelu(float x) { return max(x, 0) - abs(x) * normal_tail(x); }

/// GELU with approximate="tanh", written as a sigmoid, which does not cancel below zero.
HAWKEYE_HOOK float gelu_tanh(float x) {
  constexpr float kSlope = -2 * 0.797884561f * kBitsPerNat;
  return x * reciprocal(1 + exp2(x * (x * x * (0.044715f * kSlope) + kSlope)));
}

HAWKEYE_HOOK float silu_slope(float x) { return sigmoid(x) * (1 + x * (1 - sigmoid(x))); }

HAWKEYE_HOOK float gelu_slope(float x) {
  const float density = 0.39894228f * exp2(x * x * (-0.5f * kBitsPerNat));
  return select(x > 0, 1 - normal_tail(x), normal_tail(x)) + x * density;
}

HAWKEYE_HOOK float gelu_tanh_slope(float x) {
  constexpr float kLinear = 2 * 0.797884561f, kCubic = 0.044715f * kLinear;
  const float gate = sigmoid(x * (x * x * kCubic + kLinear));
  return gate + x * gate * (1 - gate) * (x * x * (3 * kCubic) + kLinear);
}

HAWKEYE_HOOK float erf(float x) {
  const float series = x * polynomial(x * x, 1.12837917f, -0.376126389f, 0.112837917f,
                                      -0.0268661706f, 0.00522397763f, -0.000854832702f);
  return select(abs(x) < 0.5f, series, copysignf(1 - 2 * normal_tail(x * 1.41421356f), x));
}

}  // namespace hawkeye::families::math

#endif
