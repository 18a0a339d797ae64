// A block's output tile on TMA and wgmma: the sm_90 cells mma_unit, async_pipeline and
// producer_consumer put together, so that each other cell shows only its own idea.
#ifndef HAWKEYE_PRODUCT_SM90_TILE_H
#define HAWKEYE_PRODUCT_SM90_TILE_H

#include <hawkeye/pipeline/stages.h>
#include <hawkeye/product/matmul_tma.h>
#include <hawkeye/sm90/warpgroup.h>
#include <hawkeye/sm90/wgmma.h>

namespace hawkeye {

struct WgmmaBf16 {
  template <int kRegisters>
  __device__ void operator()(float (&d)[kRegisters], uint64_t a, uint64_t w) const {
    wgmma_bf16(d, a, w);
  }
};

/// Warpgroup g sums rows [64g, 64g + 64) of the tile; wgmma.h has the layout of d.
template <int kRows, int kColumns>
struct WgmmaTile {
  using Stage = MatmulStage<kRows, kColumns>;
  static constexpr int kThreads = kRows / 64 * kWarpgroupThreads;

  int row, column;  ///< The tile's corner in the output.
  float d[kColumns / 2] = {};

  /// Where d[0] lies in the tile.
  __device__ static int thread_row() { return threadIdx.x / 32 * 16 + lane_index() / 4; }
  __device__ static int thread_column() { return lane_index() % 4 * 2; }

  /// Starts one step's wgmmas as one group.
  template <typename Wgmma = WgmmaBf16>
  __device__ void start_multiply(const Stage& stage, Wgmma wgmma = {}) {
    const uint32_t a = shared_address(stage.a) + warpgroup_index() * 64 * kStepBytes;
    const uint32_t w = shared_address(stage.w);
    fence_registers(d);
    wgmma_fence();
#pragma unroll
    for (int k = 0; k < kStepBytes; k += 32) {
      wgmma(d, descriptor_k_major(a + k), descriptor_k_major(w + k));
    }
    wgmma_commit();
  }

  __device__ void finish_multiply() {
    wgmma_wait<0>();
    fence_registers(d);
  }

  __device__ void store(const Matmul& p) const {
#pragma unroll
    for (int i = 0; i < kColumns / 4; ++i) {
      p.store_pair(row + thread_row() + i % 2 * 8, column + thread_column() + i / 2 * 8, d[2 * i],
                   d[2 * i + 1]);
    }
  }
};

/// Lives in shared memory. One thread of the block's last warp fills it, and the warpgroups before
/// that warp drain it. Each role keeps its own Position from tile to tile.
template <typename Tile, int kStages>
struct TilePipeline : StageRing<kStages, Tile::kThreads / 32> {
  using Barriers = StageRing<kStages, Tile::kThreads / 32>;
  using Position = Ring<kStages>;
  static constexpr int kThreads = Tile::kThreads + 32;

  typename Tile::Stage stages[kStages];

  __device__ static bool is_consumer() { return warp_index() < Tile::kThreads / 32; }

  /// By the whole block.
  __device__ void init() {
    if (threadIdx.x == 0) {
      Barriers::init();
      fence_mbarrier_init();
    }
    __syncthreads();
  }

  __device__ void produce(Position& at, const MatmulMaps& maps, int row, int column, int steps) {
    for (int step = 0; step < steps; ++step, at.advance()) {
      load_stage(stages[at.stage], this->wait_empty(at), maps, row, column, step);
    }
  }

  template <typename Wgmma = WgmmaBf16>
  __device__ void consume(Position& at, Tile& tile, int steps, Wgmma wgmma = {}) {
    uint32_t previous = 0;
    int step = 0;
    do {  // A path that skipped the loop would make ptxas serialize the wgmmas.
      this->wait_full(at);
      tile.start_multiply(stages[at.stage], wgmma);
      wgmma_wait<1>();
      if (step > 0) this->release(previous);
      previous = at.stage;
      at.advance();
    } while (++step < steps);
    tile.finish_multiply();
    this->release(previous);
  }
};

}  // namespace hawkeye

#endif
