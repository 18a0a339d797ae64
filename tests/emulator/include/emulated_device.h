// What a kernel sees of the emulator: the parts of the language that CUDA and HIP share.
// It includes next to nothing, because it is parsed once for every kernel.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include <initializer_list>

#define __host__
#define __device__
#define __forceinline__ inline
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __align__(bytes)
#define __shared__ static  // Blocks run one after another. Those of a cluster use dynamic memory.

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned width = 1, unsigned height = 1, unsigned depth = 1)
      : x(width), y(height), z(depth) {}
};

struct alignas(8) float2 {
  float x, y;
};
struct alignas(16) float4 {
  float x, y, z, w;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

extern dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

/// An operand of inline assembly. Outputs have a `target`.
struct Operand {
  uint64_t value = 0;
  void* target = nullptr;
  size_t bytes = 0;
};

template <typename T>
Operand input(T value) {
  Operand operand;
  __builtin_memcpy(&operand.value, &value, sizeof(T));
  return operand;
}

template <typename T>
Operand output(T& variable) {
  return {input(variable).value, &variable, sizeof(T)};
}

/// Stands in for an `asm` statement.
void execute(const char* text, std::initializer_list<Operand> operands);

struct Grid {
  dim3 blocks, threads;
  unsigned lanes;
  unsigned cluster = 1;
  size_t shared_bytes = 0;
};

/// Runs `body(context)` in every thread.
void run(const Grid& grid, void (*body)(const void*), const void* context);

template <typename Body>
int launch(const Grid& grid, const Body& body) {
  run(grid, [](const void* context) { (*static_cast<const Body*>(context))(); }, &body);
  return 0;
}

constexpr size_t kLaneBytes = 128;

/// Waits for every lane of the warp, and returns their values, kLaneBytes apart.
const unsigned char* gather(const void* value, size_t bytes);

template <typename T>
T from_lane(T value, unsigned lane) {
  __builtin_memcpy(&value, gather(&value, sizeof(T)) + lane * kLaneBytes, sizeof(T));
  return value;
}

unsigned lane();
void sync_block();

}  // namespace emulator

inline void __syncthreads() { emulator::sync_block(); }

template <typename A, typename B>
constexpr auto min(A a, B b) {
  using Common = decltype(a + b);
  return Common(a) < Common(b) ? Common(a) : Common(b);
}

inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline int __float_as_int(float value) { return __builtin_bit_cast(int, value); }

#ifndef EMULATOR_MODEL  // The model itself has the standard library's.
#define INFINITY __builtin_inff()
#define fmaf __builtin_fmaf
#define fmaxf __builtin_fmaxf
#define fminf __builtin_fminf
#define sqrtf __builtin_sqrtf
#define rsqrtf(x) (1 / __builtin_sqrtf(x))
#define __expf __builtin_expf
#define __fdividef(a, b) ((a) / (b))
#define __ldg(pointer) (*(pointer))
#endif
