// st.async: a store to another block's shared memory that signals a barrier there when it lands.
// Also valid on Blackwell.
#ifndef HAWKEYE_SM90_ST_ASYNC_H
#define HAWKEYE_SM90_ST_ASYNC_H

#include <hawkeye/sm90/mbarrier.h>

namespace hawkeye {

/// Writes the twin of `to` in block `rank`, and counts 8 bytes on the twin of `full`.
__device__ inline void st_async(float2& to, float2 value, Mbarrier& full, uint32_t rank) {
  asm volatile(
      "st.async.shared::cluster.mbarrier::complete_tx::bytes.v2.f32 [%0], {%1, %2}, [%3];" ::"r"(
          mapa(shared_address(&to), rank)),
      "f"(value.x), "f"(value.y), "r"(mapa(full.address(), rank))
      : "memory");
}

}  // namespace hawkeye

#endif
