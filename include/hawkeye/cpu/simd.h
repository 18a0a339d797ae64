// The host's widest FP32 vector, through the vector extensions of GCC and Clang, so that one source
// serves AVX-512, AVX2, SSE and NEON. Arithmetic and comparisons work lane by lane, a scalar
// operand is broadcast, `a * b + c` becomes one fused instruction, and `v[i]` is a lane.
#ifndef HAWKEYE_CPU_SIMD_H
#define HAWKEYE_CPU_SIMD_H

namespace hawkeye {

#if defined(__AVX512F__)
inline constexpr int kLanes = 16;
#elif defined(__AVX__)
inline constexpr int kLanes = 8;
#else
inline constexpr int kLanes = 4;
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
inline constexpr int kVectorRegisters = 32;
#else
inline constexpr int kVectorRegisters = 16;
#endif

inline constexpr int kFloatsPerCacheLine = 16;

using Floats = float __attribute__((vector_size(kLanes * sizeof(float))));

/// Reads kLanes floats from an address of any alignment.
inline Floats load(const float* from) {
  Floats value;
  __builtin_memcpy(&value, from, sizeof(value));
  return value;
}

/// Writes kLanes floats to an address of any alignment.
inline void store(float* to, Floats value) {
  // Unlike memcpy, this type tells the compiler that only floats can change.
  typedef Floats Unaligned __attribute__((aligned(alignof(float))));
  *reinterpret_cast<Unaligned*>(to) = value;
}

/// Adds the lanes as a tree: log2(kLanes) steps.
inline float lane_sum(Floats value) {
#pragma GCC unroll 4
  for (int half = kLanes / 2; half > 0; half /= 2) {
    Floats partner{};
#pragma GCC unroll 16
    for (int lane = 0; lane < kLanes; ++lane) partner[lane] = value[lane ^ half];
    value += partner;
  }
  return value[0];
}

/// Starts moving a cache line toward the L2 cache. Never faults and never waits.
inline void prefetch(const void* address) { __builtin_prefetch(address, 0, 2); }

}  // namespace hawkeye

#endif
