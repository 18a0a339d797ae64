// The barriers of a ring of stages in shared memory, which copies fill and warps read.
#ifndef HAWKEYE_PIPELINE_STAGES_H
#define HAWKEYE_PIPELINE_STAGES_H

#include <hawkeye/cuda/warp.h>
#include <hawkeye/sm90/mbarrier.h>

namespace hawkeye {

/// One arrival for a converged warp. A branch on the lane would make ptxas treat the loop around it
/// as divergent, and keep wgmma descriptors out of uniform registers.
__device__ inline void arrive_as_warp(Mbarrier& barrier) {
  asm volatile(
      "{.reg .pred p; elect.sync _|p, 0xffffffff; @p mbarrier.arrive.shared::cta.b64 _, [%0];}" ::
          "r"(barrier.address())
      : "memory");
}

/// Lives in shared memory. Each block has one producer thread and kReaders warps that read. With
/// kBlocks > 1, the blocks of a cluster fill each other's stages by multicast. Each role keeps its
/// own Position.
template <int kStages, int kReaders, int kBlocks = 1>
struct StageRing {
  using Position = Ring<kStages>;

  Mbarrier full[kStages], empty[kStages];

  /// By one thread; then fence_mbarrier_init, and a sync of the block or the cluster.
  __device__ void init() {
    for (int stage = 0; stage < kStages; ++stage) {
      full[stage].init(1);
      empty[stage].init(kBlocks * kReaders);  // A multicast overwrites every block's stage.
    }
  }

  /// Producer: waits until the stage is free, and gives the barrier that its copies signal.
  __device__ Mbarrier& wait_empty(Position at) {
    empty[at.stage].wait(at.phase ^ 1);
    return full[at.stage];
  }

  /// The same, and expects `bytes`: all that any block will send to this one.
  __device__ Mbarrier& acquire(Position at, uint32_t bytes) {
    wait_empty(at).arrive_expect_tx(bytes);
    return full[at.stage];
  }

  /// Producer, at the end: keeps the block alive until the others' last arrivals have reached it.
  __device__ void drain(Position at) {
    for (int count = 0; count < kStages; ++count, at.advance()) wait_empty(at);
  }

  __device__ void wait_full(Position at) { full[at.stage].wait(at.phase); }

  /// By each reading warp, converged.
  __device__ void release(uint32_t stage) {
    if constexpr (kBlocks == 1) {
      arrive_as_warp(empty[stage]);
    } else {
      if (lane_index() < kBlocks) empty[stage].arrive_at(lane_index());
    }
  }
};

}  // namespace hawkeye

#endif
