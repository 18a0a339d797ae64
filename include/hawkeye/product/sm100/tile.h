// A block's output tile of 128 rows on TMA and tcgen05: the sm_100 cells mma_unit, async_pipeline
// and producer_consumer put together, so that each other cell shows only its own idea.
#ifndef HAWKEYE_PRODUCT_SM100_TILE_H
#define HAWKEYE_PRODUCT_SM100_TILE_H

#include <hawkeye/pipeline/stages.h>
#include <hawkeye/product/matmul_tma.h>
#include <hawkeye/sm100/tcgen05.h>
#include <hawkeye/sm90/warpgroup.h>

namespace hawkeye {

/// A lane of tensor memory, and a thread of the first four warps, for each.
constexpr int kTileRows = 128;

/// By one thread: starts one step's BF16 MMAs. Each of the kBlocks holds kColumns rows of w.
template <int kBlocks = 1, int kColumns>
__device__ void start_multiply(uint32_t d, const MatmulStage<kTileRows, kColumns>& stage,
                               bool accumulate) {
  const uint32_t a = shared_address(stage.a), w = shared_address(stage.w);
#pragma unroll
  for (int k = 0; k < kStepBytes; k += 32) {
    tcgen05_mma_bf16<kBlocks>(d, tcgen05_k_major(a + k), tcgen05_k_major(w + k),
                              instruction_bf16(kBlocks * kTileRows, kBlocks * kColumns),
                              accumulate || k > 0);
  }
}

/// Eight sums, from `first` on, as BF16.
__device__ inline uint4 pack_chunk(const float (&sums)[32], int first) {
  const float* v = sums + first;
  return {pack_bf16(v[0], v[1]), pack_bf16(v[2], v[3]), pack_bf16(v[4], v[5]),
          pack_bf16(v[6], v[7])};
}

/// By the first four warps: each thread writes its row of accumulator `d` straight to the output.
template <int kColumns>
__device__ void store_tile(const Matmul& p, uint32_t d, int row, int column) {
  for (int first = 0; first < kColumns; first += 32) {
    float sums[32];
    tmem_load(sums, d + first);
    auto* out = reinterpret_cast<uint4*>(p.out_at(row + tmem_lane(), column + first));
#pragma unroll
    for (int i = 0; i < 4; ++i) out[i] = pack_chunk(sums, 8 * i);
  }
}

enum class Role { kEpilogue, kLoad, kMultiply, kIdle };

/// Lives in shared memory. One thread fills the stages, one multiplies them into a ring of
/// accumulators, and four warps drain those. Each role keeps its own Position and Slot from tile to
/// tile. With kBlocks = 2 both blocks load and drain, and block 0 multiplies for both.
///
///   barrier   signalled by                                waited on by
///   full      TMA of all blocks, in block 0               the multiplier
///   empty     the multiplier's commit, in every block     each block's loader
///   ready     the multiplier's commit, in every block     each block's epilogue
///   drained   every epilogue thread, in block 0           the multiplier
template <typename Stage, int kStages, int kTmemColumns, int kBlocks = 1, int kAccumulators = 1>
struct Tcgen05Pipeline : StageRing<kStages, 1> {
  using Position = Ring<kStages>;
  using Slot = Ring<kAccumulators>;
  static constexpr int kThreads = kTileRows + 2 * 32;

  Stage stages[kStages];
  Mbarrier ready[kAccumulators], drained[kAccumulators];
  uint32_t tmem;

  /// By every thread, which learns its role.
  __device__ Role begin() {
    const int warp = warp_index();
    if (threadIdx.x == 0) this->init();
    if (threadIdx.x < kAccumulators) {
      ready[threadIdx.x].init(1);
      drained[threadIdx.x].init(kBlocks * kTileRows);
    }
    fence_mbarrier_init();
    __syncwarp();
    if constexpr (kBlocks == 2) cluster_sync();  // The peer must be running before the allocation.
    if (warp == 0) tmem_allocate<kTmemColumns, kBlocks>(tmem);
    meet();
    if (warp < 4) return Role::kEpilogue;
    if (!elect_one()) return Role::kIdle;
    if (warp == 4) return Role::kLoad;
    return is_leader() ? Role::kMultiply : Role::kIdle;
  }

  /// By every thread. It also keeps a block alive while its peer may use its memory.
  __device__ void end() {
    __syncwarp();
    meet();
    if (warp_index() == 0) tmem_free<kTmemColumns, kBlocks>(tmem);
  }

  /// `copy(stage, full, step)` starts the copies that fill the whole of this block's stage.
  template <typename Copy>
  __device__ void load(Position& at, int steps, Copy copy) {
    for (int step = 0; step < steps; ++step, at.advance()) {
      Mbarrier& landed = this->wait_empty(at);
      if (is_leader()) landed.arrive_expect_tx(kBlocks * sizeof(Stage));
      copy(stages[at.stage], landed, step);
    }
  }

  /// The same, for a stage of both operands and nothing else, in a single block.
  __device__ void load(Position& at, int steps, const MatmulMaps& maps, int row, int column) {
    load(at, steps, [&](Stage& stage, Mbarrier& landed, int step) {
      tma_load(shared_address(stage.a), maps.a, {step * kStepBytes, row}, landed);
      tma_load(shared_address(stage.w), maps.w, {step * kStepBytes, column}, landed);
    });
  }

  /// `start(stage, accumulate)` starts one step's MMAs into the slot's accumulator.
  template <typename Start>
  __device__ void multiply(Position& at, Slot slot, int steps, Start start) {
    drained[slot.stage].wait(slot.phase ^ 1);
    for (int step = 0; step < steps; ++step, at.advance()) {
      this->wait_full(at);
      tcgen05_fence_after_sync();
      start(stages[at.stage], step > 0);
      tcgen05_commit<kBlocks>(this->empty[at.stage]);
    }
    tcgen05_commit<kBlocks>(ready[slot.stage]);
  }

  __device__ void wait_for_sums(Slot slot) {
    ready[slot.stage].wait(slot.phase);
    __syncwarp();
    tcgen05_fence_after_sync();
  }

  /// Lets the multiplier overwrite the slot. A block's only tile can do without.
  __device__ void release_sums(Slot slot) {
    tcgen05_fence_before_sync();
    if constexpr (kBlocks == 2) {
      drained[slot.stage].arrive_at(0);
    } else {
      drained[slot.stage].arrive();
    }
  }

 private:
  __device__ static bool is_leader() { return kBlocks == 1 || cluster_rank() == 0; }

  __device__ static void meet() {
    tcgen05_fence_before_sync();
    if constexpr (kBlocks == 2) {
      cluster_sync();
    } else {
      __syncthreads();
    }
    tcgen05_fence_after_sync();
  }
};

}  // namespace hawkeye

#endif
