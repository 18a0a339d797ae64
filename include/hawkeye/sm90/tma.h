// TMA (cp.async.bulk): one thread copies a whole box between global and shared memory.
// Also valid on Blackwell. Coordinates are in elements, innermost first, 2 to 5 of them:
//   full.arrive_expect_tx(bytes);
//   tma_load(shared_address(tile), map, {column, row}, full);
// A box in shared memory is aligned to 128 bytes, or to 8 rows when swizzled.
#ifndef HAWKEYE_SM90_TMA_H
#define HAWKEYE_SM90_TMA_H

#include <hawkeye/sm90/mbarrier.h>
#include <hawkeye/sm90/tensor_map.h>

namespace hawkeye {

/// How soon L2 should evict the lines: the encodings that `createpolicy` gives.
enum class Evict : uint64_t {
  kNormal = 0x1000000000000000,
  kFirst = 0x12F0000000000000,
  kLast = 0x14F0000000000000,
};

// Operands %0 to %4 are the coordinates, %5 the map, %6 the box, %7 the policy; the rest follow.
#define HAWKEYE_TMA_RANK(rank, coordinates, before, after, ...)                                   \
  if constexpr (kRank == rank)                                                                    \
  asm volatile("cp.async.bulk.tensor." #rank "d" before "[%5, {" coordinates                      \
               "}]" after ::"r"(at[0]),                                                           \
               "r"(at[1]), "r"(at[2 % kRank]), "r"(at[3 % kRank]), "r"(at[4 % kRank]), "l"(&map), \
               "r"(box), "l"(static_cast<uint64_t>(evict))__VA_OPT__(, ) __VA_ARGS__              \
               : "memory")
#define HAWKEYE_TMA(...)                              \
  static_assert(kRank >= 2 && kRank <= 5);            \
  HAWKEYE_TMA_RANK(2, "%0, %1", __VA_ARGS__);         \
  HAWKEYE_TMA_RANK(3, "%0, %1, %2", __VA_ARGS__);     \
  HAWKEYE_TMA_RANK(4, "%0, %1, %2, %3", __VA_ARGS__); \
  HAWKEYE_TMA_RANK(5, "%0, %1, %2, %3, %4", __VA_ARGS__)

template <int kRank>
__device__ inline void tma_load(uint32_t box, const CUtensorMap& map, const int (&at)[kRank],
                                Mbarrier& full, Evict evict = Evict::kNormal) {
  HAWKEYE_TMA(".shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%6], ",
              ", [%8], %7;", "r"(full.address()));
}

/// One read of L2 fills the same address, and signals the same barrier, in each block whose rank is
/// a bit of `blocks`. All of them must have freed the stage, and each expects the bytes itself.
template <int kRank>
__device__ inline void tma_load_multicast(uint32_t box, const CUtensorMap& map,
                                          const int (&at)[kRank], Mbarrier& full, uint16_t blocks,
                                          Evict evict = Evict::kNormal) {
  HAWKEYE_TMA(
      ".shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
      ".L2::cache_hint [%6], ",
      ", [%8], %9, %7;", "r"(full.address()), "h"(blocks));
}

/// Brings a box into L2 only.
template <int kRank>
__device__ inline void tma_prefetch(const CUtensorMap& map, const int (&at)[kRank]) {
  static_assert(kRank >= 2 && kRank <= 5);
#define HAWKEYE_TMA_PREFETCH(rank, coordinates)                                        \
  if constexpr (kRank == rank)                                                         \
  asm volatile("cp.async.bulk.prefetch.tensor." #rank "d.L2.global [%5, {" coordinates \
               "}];" ::"r"(at[0]),                                                     \
               "r"(at[1]), "r"(at[2 % kRank]), "r"(at[3 % kRank]), "r"(at[4 % kRank]), "l"(&map))
  HAWKEYE_TMA_PREFETCH(2, "%0, %1");
  HAWKEYE_TMA_PREFETCH(3, "%0, %1, %2");
  HAWKEYE_TMA_PREFETCH(4, "%0, %1, %2, %3");
  HAWKEYE_TMA_PREFETCH(5, "%0, %1, %2, %3, %4");
#undef HAWKEYE_TMA_PREFETCH
}

/// The writers of the box call fence_proxy_async and meet at a barrier first.
template <int kRank>
__device__ inline void tma_store(const CUtensorMap& map, const int (&at)[kRank], uint32_t box,
                                 Evict evict = Evict::kNormal) {
  HAWKEYE_TMA(".global.shared::cta.bulk_group.L2::cache_hint ", ", [%6], %7;");
}

#undef HAWKEYE_TMA
#undef HAWKEYE_TMA_RANK

/// A contiguous copy, with no map. Both addresses and `bytes` are multiples of 16.
__device__ inline void bulk_load(uint32_t to, const void* from, uint32_t bytes, Mbarrier& full,
                                 Evict evict = Evict::kNormal) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1], %2, [%3], %4;" ::"r"(to),
      "l"(from), "r"(bytes), "r"(full.address()), "l"(static_cast<uint64_t>(evict))
      : "memory");
}

__device__ inline void bulk_store(void* to, uint32_t from, uint32_t bytes,
                                  Evict evict = Evict::kNormal) {
  asm volatile(
      "cp.async.bulk.global.shared::cta.bulk_group.L2::cache_hint [%0], [%1], %2, %3;" ::"l"(to),
      "r"(from), "r"(bytes), "l"(static_cast<uint64_t>(evict))
      : "memory");
}

/// Closes a group of this thread's stores.
__device__ inline void tma_store_commit() {
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

/// Waits until all but the last kPending groups have read their shared memory, which may then be
/// overwritten. Also needed before the block exits.
template <int kPending = 0>
__device__ inline void tma_store_wait_read() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kPending) : "memory");
}

/// Waits until all but the last kPending groups are written.
template <int kPending = 0>
__device__ inline void tma_store_wait() {
  asm volatile("cp.async.bulk.wait_group %0;" ::"n"(kPending) : "memory");
}

/// Orders this thread's ordinary shared-memory accesses before later ones by TMA or tensor cores.
__device__ inline void fence_proxy_async() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// Hides the fetch of a map from the first copy that uses it.
__device__ inline void prefetch_tensor_map(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

}  // namespace hawkeye

#endif
