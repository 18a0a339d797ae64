// Waves of 64 lanes: indices, exchanges between lanes, barriers and priority.
// Every lane of the wave must take part in all of these. A "row" is 16 aligned lanes.
#ifndef HAWKEYE_GFX950_WAVE_H
#define HAWKEYE_GFX950_WAVE_H

#include <hawkeye/gfx950/layouts.h>
#include <hawkeye/gfx950/registers.h>

namespace hawkeye {

__device__ inline int lane_index() { return threadIdx.x % kWaveLanes; }

/// In a scalar register, so that branches on it leave all lanes active.
__device__ inline int wave_index() {
  return __builtin_amdgcn_readfirstlane(threadIdx.x / kWaveLanes);
}

/// Which lane of its row each lane reads. The values are the instruction's DPP_CTRL.
enum class Dpp { kXor1 = 0xb1, kXor2 = 0x4e, kMirrorIn8 = 0x141, kMirrorIn16 = 0x140 };

/// The compiler folds this into the arithmetic instruction that uses it.
template <Dpp kPattern>
__device__ inline float dpp(float value) {
  constexpr int kAll = 0xf;
  return __int_as_float(__builtin_amdgcn_update_dpp(0, __float_as_int(value),
                                                    static_cast<int>(kPattern), kAll, kAll, true));
}

/// Swaps the odd rows of `first` with the even rows of `second`, and returns both.
__device__ inline Words2 permlane16_swap(uint32_t first, uint32_t second) {
  return __builtin_amdgcn_permlane16_swap(first, second, false, false);
}

/// Swaps the upper 32 lanes of `first` with the lower 32 of `second`, and returns both.
__device__ inline Words2 permlane32_swap(uint32_t first, uint32_t second) {
  return __builtin_amdgcn_permlane32_swap(first, second, false, false);
}

/// Every lane gets the reduction over the wave, with no access to LDS.
template <typename Combine>
__device__ inline float wave_reduce(float value, Combine combine) {
  value = combine(value, dpp<Dpp::kXor1>(value));
  value = combine(value, dpp<Dpp::kXor2>(value));
  value = combine(value, dpp<Dpp::kMirrorIn8>(value));
  value = combine(value, dpp<Dpp::kMirrorIn16>(value));
  const Words2 rows = permlane16_swap(__float_as_uint(value), __float_as_uint(value));
  value = combine(__uint_as_float(rows[0]), __uint_as_float(rows[1]));
  const Words2 halves = permlane32_swap(__float_as_uint(value), __float_as_uint(value));
  return combine(__uint_as_float(halves[0]), __uint_as_float(halves[1]));
}

/// Finishes this wave's LDS reads and writes, then meets the block's other waves. Direct copies
/// stay in flight. The hardware only counts arrivals, so waves may meet at different calls.
__device__ inline void block_barrier() {
  __builtin_amdgcn_sched_barrier(0);  // Or the compiler moves MFMAs across.
  asm volatile("s_waitcnt lgkmcnt(0)\n\ts_barrier" ::: "memory");
  __builtin_amdgcn_sched_barrier(0);
}

/// Of the waves that share a SIMD, the one with the highest priority, 0 to 3, issues first.
template <int kPriority>
__device__ inline void set_priority() {
  __builtin_amdgcn_s_setprio(kPriority);
}

}  // namespace hawkeye

#endif
