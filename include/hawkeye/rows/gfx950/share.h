// A row of BF16 values in one block's registers, on MI350. Thread x holds the 16-byte vectors x,
// x + blockDim.x, and so on.
#ifndef HAWKEYE_ROWS_GFX950_SHARE_H
#define HAWKEYE_ROWS_GFX950_SHARE_H

#include <hawkeye/call.h>
#include <hawkeye/gfx950/wave.h>
#include <hawkeye/gpu.h>

namespace hawkeye::gfx950 {

constexpr int kMaxThreads = 1024;

struct Rows {
  int64_t count = 0;
  int vectors = 0;  ///< In a row.

  /// Empty unless `x` is BF16, with rows of a multiple of 8 values, up to `max_width`.
  static Rows of(const hawkeye_tensor& x, int max_width) {
    if (x.dtype != HAWKEYE_BF16 || x.ndim < 1 || element_count(x) == 0) return {};
    const int64_t width = x.shape[x.ndim - 1];
    if (width % 8 != 0 || width > max_width) return {};
    return {element_count(x) / width, static_cast<int>(width / 8)};
  }

  /// Whole waves, for `held` vectors a thread. HIP allows a grid under 2^32 threads, so blocks
  /// loop over the rows where that is too few.
  LaunchShape shape(int held) const {
    const int threads = min(kMaxThreads, ceil_div(vectors, held * kWaveLanes) * kWaveLanes);
    const int64_t most = INT32_MAX / threads;
    return {static_cast<unsigned>(count < most ? count : most), static_cast<unsigned>(threads)};
  }
};

using Floats8 = Registers<float, 8>;

__device__ inline Floats8 unpack_vector(Words4 vector) {
  return __builtin_convertvector(__builtin_bit_cast(Registers<__bf16, 8>, vector), Floats8);
}

__device__ inline Words4 pack_vector(Floats8 values) {
  return __builtin_bit_cast(Words4, __builtin_convertvector(values, Registers<__bf16, 8>));
}

/// With kStream, the caches evict the line first.
template <bool kStream>
__device__ inline void store_vector(Words4* to, Words4 vector) {
  if constexpr (kStream) {
    __builtin_nontemporal_store(vector, to);
  } else {
    *to = vector;
  }
}

/// Every thread gets the reduction over the block, in which `identity` changes nothing.
template <typename Combine>
__device__ inline float block_reduce(float value, float identity, Combine combine) {
  __shared__ float of_wave[kMaxThreads / kWaveLanes];
  value = wave_reduce(value, combine);
  if (blockDim.x == kWaveLanes) return value;
  const unsigned lane = lane_index();
  if (lane == 0) of_wave[threadIdx.x / kWaveLanes] = value;
  block_barrier();
  value = lane < blockDim.x / kWaveLanes ? of_wave[lane] : identity;
  block_barrier();  // Before the next row overwrites it.
  return wave_reduce(value, combine);
}

__device__ inline float block_sum(float value) {
  return block_reduce(value, 0, [](float a, float b) { return a + b; });
}

}  // namespace hawkeye::gfx950

#endif
