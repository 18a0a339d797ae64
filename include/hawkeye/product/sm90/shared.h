// The shared memory of the Hopper product (product/sm90/mainloop.h), and who may touch it when.
#ifndef HAWKEYE_PRODUCT_SM90_SHARED_H
#define HAWKEYE_PRODUCT_SM90_SHARED_H

#include <hawkeye/pipeline/stages.h>
#include <hawkeye/product/sm90/tiling.h>
#include <hawkeye/sm90/warpgroup.h>

namespace hawkeye::families::product::sm90 {

constexpr int kConsumers = 2, kConsumerWarps = 4 * kConsumers;
constexpr int kEpilogueWarps = 3, kEpilogueThreads = 32 * kEpilogueWarps;
constexpr int kWarpRows = kTileRows / kConsumerWarps;
constexpr int kRunColumns = 8;  ///< Rounded sums in 16 bytes.
constexpr int kPanelBytes = 64 * kStepBytes;

constexpr int kRingBytes = 192 * 1024, kMostStages = 8;

/// A stage holds one step of A, and then of W. Narrow tiles have shorter steps, and more stages.
__host__ __device__ constexpr int stage_bytes(int width) {
  return (kTileRows + width) * kStepBytes;
}
__host__ __device__ constexpr int stage_count(int width) { return kRingBytes / stage_bytes(width); }

/// A position in a ring that uses only its first stages.
struct Position : Ring<kMostStages> {
  __device__ void advance(uint32_t stages) {
    if (++stage == stages) stage = 0, phase ^= 1;
  }
};

/// Addresses in shared memory.
struct Stage {
  uint32_t a, w;
};

template <int kCluster>
struct Shared {
  uint8_t stages[kRingBytes];
  /// Half of a consumer's rounded sums: two swizzled panels of 64 rows. They hold consecutive
  /// columns of one weight, or the same columns of two.
  uint8_t staging[kConsumers][2][kPanelBytes];
  StageRing<kMostStages, kConsumerWarps, kCluster> ring;
  Mbarrier pieces_saved;            ///< In a helper, from the consumers to the epilogue; used once.
  Mbarrier piece_received;          ///< In an owner, from the epilogue to the consumers; used once.
  volatile int repeat;              ///< Whether the cluster needs a second pass.
  Tile last_tiles[kConsumerWarps];  ///< Each warp's copy of the block's last tile.

  /// The staging from this row of the tile on.
  __device__ uint8_t* staged(uint32_t row) { return staging[row / 64][0] + row % 64 * kStepBytes; }
};

/// Named barriers: among the epilogue warps, the two kinds of StagingTurns, and between consumers.
constexpr int kEpilogueBarrier = 1, kFilledBarrier = 2, kFirstFreeBarrier = 3;
constexpr int kLeadBarrier = kFirstFreeBarrier + kConsumers;

/// The second consumer waits here for the first, which does not wait.
__device__ inline void let_first_lead(int consumer) {
  if (consumer == 0) {
    named_barrier_arrive(kLeadBarrier, 32 * kConsumerWarps);
  } else {
    named_barrier_sync(kLeadBarrier, 32 * kConsumerWarps);
  }
}

/// The consumers and the epilogue take turns with the staging. These are named barriers because the
/// epilogue waits for long, and polling an mbarrier would cost power. No consumer waits for the
/// other.
class StagingTurns {
 public:
  __device__ static void mark_free() {
    for (int i = 0; i < kConsumers; ++i) named_barrier_arrive(kFirstFreeBarrier + i, kFreeThreads);
  }

  __device__ static void wait_free(int consumer) {
    named_barrier_sync(kFirstFreeBarrier + consumer, kFreeThreads);
  }
  __device__ static void mark_filled() { named_barrier_arrive(kFilledBarrier, kFilledThreads); }
  __device__ static void wait_filled() { named_barrier_sync(kFilledBarrier, kFilledThreads); }

 private:
  static constexpr int kFilledThreads = 32 * kConsumerWarps + kEpilogueThreads;
  static constexpr int kFreeThreads = kWarpgroupThreads + kEpilogueThreads;
};

/// What a warp finishes at a time: the staged sums of 16 rows.
struct Staged {
  uint8_t* sums;
  int row, column;  ///< Of the first, in its batch.
  int columns;      ///< That exist.

  /// The sums from `offset` columns further on.
  template <typename T>
  __device__ T& at(int weight, int down, int offset) const {
    const int panel = weight + static_cast<uint32_t>(offset) / kPanelColumns;
    return *reinterpret_cast<T*>(sums + panel * kPanelBytes +
                                 swizzled_offset(down, 2 * offset & (kStepBytes - 1)));
  }
};

}  // namespace hawkeye::families::product::sm90

#endif
