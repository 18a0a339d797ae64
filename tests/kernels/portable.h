// Put before each test kernel, so that one source runs on the host and on a GPU.
#include <hawkeye/call.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

using hawkeye::data;

#ifdef __CUDACC__
#define DEVICE __device__

template <typename Body>
__global__ void each(int64_t count, Body body) {
  const int64_t i = blockIdx.x * int64_t{blockDim.x} + threadIdx.x;
  if (i < count) body(i);
}

template <typename Body>
void for_each(void* stream, int64_t count, Body body) {
  each<<<(count + 31) / 32, 32, 0, static_cast<cudaStream_t>(stream)>>>(count, body);
}

// Memory that outlives a call, at the same address on both sides.
inline float* keep(size_t count) {
  float* memory = nullptr;
  cudaMalloc(&memory, count * sizeof(float));
  cudaMemset(memory, 0, count * sizeof(float));
  return memory;
}
#else
#define DEVICE

template <typename Body>
void for_each(void*, int64_t count, Body body) {
  for (int64_t i = 0; i < count; ++i) body(i);
}

inline float* keep(size_t count) { return static_cast<float*>(calloc(count, sizeof(float))); }
#endif

// Keeps the 10 bits of mantissa that TF32 and FP16 have.
DEVICE inline float ten_bits(float value) {
  uint32_t bits;
  memcpy(&bits, &value, 4);
  bits = (bits + 0x1000) & ~0x1FFFU;
  memcpy(&value, &bits, 4);
  return value;
}
