// The widest global loads and stores: 16 bytes a thread, or 32 from sm_100 on.
#ifndef HAWKEYE_CUDA_VECTOR_MEMORY_H
#define HAWKEYE_CUDA_VECTOR_MEMORY_H

#include <stdint.h>

namespace hawkeye {

template <int kCount>
struct alignas(4 * kCount) Words {
  static_assert(kCount == 4 || kCount == 8);
  uint32_t word[kCount];

  __device__ static Words filled(uint32_t value) {
    Words words;
#pragma unroll
    for (uint32_t& each : words.word) each = value;
    return words;
  }
};

/// For data that the kernel never writes.
template <int kCount>
__device__ inline Words<kCount> load_global(const Words<kCount>* from) {
  Words<kCount> words;
  uint32_t (&w)[kCount] = words.word;
  if constexpr (kCount == 4) {
    asm volatile("ld.global.nc.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                 : "l"(from));
  } else {
    asm volatile("ld.global.nc.v8.b32 {%0, %1, %2, %3, %4, %5, %6, %7}, [%8];"
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3]), "=r"(w[4]), "=r"(w[5]),
                   "=r"(w[6]), "=r"(w[7])
                 : "l"(from));
  }
  return words;
}

/// For data that the kernel never reads back.
template <int kCount>
__device__ inline void store_global(Words<kCount>* to, const Words<kCount>& words) {
  const uint32_t (&w)[kCount] = words.word;
  if constexpr (kCount == 4) {
    asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(w[0]), "r"(w[1]),
                 "r"(w[2]), "r"(w[3]));
  } else {
    asm volatile("st.global.v8.b32 [%0], {%1, %2, %3, %4, %5, %6, %7, %8};" ::"l"(to), "r"(w[0]),
                 "r"(w[1]), "r"(w[2]), "r"(w[3]), "r"(w[4]), "r"(w[5]), "r"(w[6]), "r"(w[7]));
  }
}

}  // namespace hawkeye

#endif
