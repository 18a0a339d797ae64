// The barriers of a ring of stages that the blocks of a cluster fill together, by TMA multicast.
#ifndef HAWKEYE_BLOCKS_MULTICAST_STAGES_H
#define HAWKEYE_BLOCKS_MULTICAST_STAGES_H

#include <hawkeye/cuda/warp.h>
#include <hawkeye/sm90/mbarrier.h>

namespace hawkeye {

/// Lives in shared memory. Each block has one producer thread and kConsumerWarps warps that read.
template <int kStages, int kBlocks, int kConsumerWarps>
class MulticastStages {
 public:
  using Position = Ring<kStages>;

  /// By one thread; then fence_mbarrier_init, and a cluster sync.
  __device__ void init() {
    for (int stage = 0; stage < kStages; ++stage) {
      full_[stage].init(1);
      empty_[stage].init(kBlocks * kConsumerWarps);  // A multicast overwrites every block's stage.
    }
  }

  /// Producer: waits until the stage is free. `bytes` counts what all blocks will send to this one.
  __device__ Mbarrier& acquire(Position at, uint32_t bytes) {
    empty_[at.stage].wait(at.phase ^ 1);
    full_[at.stage].arrive_expect_tx(bytes);
    return full_[at.stage];
  }

  /// Producer, at the end: keeps the block alive until the others' last arrivals have reached it.
  __device__ void drain(Position at) {
    for (int count = 0; count < kStages; ++count, at.advance()) empty_[at.stage].wait(at.phase ^ 1);
  }

  __device__ void wait_full(Position at) { full_[at.stage].wait(at.phase); }

  /// By each whole consumer warp.
  __device__ void release(uint32_t stage) {
    if (lane_index() < kBlocks) empty_[stage].arrive_at(lane_index());
  }

 private:
  Mbarrier full_[kStages];
  Mbarrier empty_[kStages];
};

}  // namespace hawkeye

#endif
