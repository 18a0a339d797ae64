// TMA for a pair of blocks that feeds one tcgen05.mma.
#ifndef HAWKEYE_SM100_TMA_PAIR_H
#define HAWKEYE_SM100_TMA_PAIR_H

#include <hawkeye/sm90/tma.h>

namespace hawkeye {

/// Like tma_load, into this block's shared memory, but the bytes count on `full` in block 0 of the
/// cluster, which expects those of both blocks.
template <int kRank>
__device__ inline void tma_load_for_pair(uint32_t box, const CUtensorMap& map,
                                         const int (&at)[kRank], Mbarrier& full) {
  static_assert(kRank == 2 || kRank == 3);
  const uint32_t leader = mapa(full.address(), 0);
  if constexpr (kRank == 2) {
    asm volatile(
        "cp.async.bulk.tensor.2d.cta_group::2.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%3, %4}], [%2];" ::"r"(box),
        "l"(&map), "r"(leader), "r"(at[0]), "r"(at[1])
        : "memory");
  } else {
    asm volatile(
        "cp.async.bulk.tensor.3d.cta_group::2.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%3, %4, %5}], [%2];" ::"r"(box),
        "l"(&map), "r"(leader), "r"(at[0]), "r"(at[1]), "r"(at[2])
        : "memory");
  }
}

}  // namespace hawkeye

#endif
