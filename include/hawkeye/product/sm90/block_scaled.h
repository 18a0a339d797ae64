// A product of FP8 operands whose scales change along the depth: one for each 1 x 128 of A, and for
// each 128 x 128 of W. It takes the hooks of an e4m3 product with one weight and stored results.
//
// The tiles and their loads are those of mainloop.h. But each step's sums must leave the unit to be
// scaled, which takes a second accumulator, of half a tile. One warpgroup scales while the other
// multiplies. No registers are left to hand a tile over, so each warp runs its own rows' hooks.
#ifndef HAWKEYE_PRODUCT_SM90_BLOCK_SCALED_H
#define HAWKEYE_PRODUCT_SM90_BLOCK_SCALED_H

#include <hawkeye/product/sm90/tiled.h>
#include <hawkeye/sm80/mma.h>

namespace hawkeye::families::product::sm90 {

constexpr int kScaleBlock = 128;

/// Dense, and rounded up to whole blocks.
struct BlockScales {
  const float* a;  ///< [rows, depth / 128]
  const float* w;  ///< [columns / 128, depth / 128]
};

/// A kernel's parameter. With kInTurns, barriers make the warpgroups start their products in turn.
template <typename Op, Tuning kTuning, bool kInTurns>
struct BlockScaledProduct {
  struct Config : Product<Op, kTuning>::Config {
    static constexpr bool kMindsOneRound = false;
  };

  static_assert(Config::kFp8 && Op::kWeights == 1 && !kReduces<typename Op::Results>);
  static_assert(kTuning.width == 2 * kScaleBlock && !kTuning.split);

  Product<Op, kTuning> product;
  BlockScales scales;

  __device__ auto& set_up() const { return product.set_up(); }

  __device__ __forceinline__ void multiply(Shared<Config::kCluster>& shared) const {
    const Tiling& tiling = product.tiling;
    Position at;
    if (warpgroup_index() > 0) {
      setmaxnreg_increase<240>();
      if (kInTurns && warpgroup_index() == 2) named_barrier_arrive(kTurnBarrier, kTurnThreads);
#pragma unroll 1
      for (int round = 0;; ++round) {
        const WorkItem item = tiling.item(Config::worker(), round, true);
        if (item.kind == WorkItem::kDone) break;
        Half sums[2] = {};
        add_steps(sums, item.tile, shared, at);
        finish(sums, tiling.locate<Config>(item.tile), shared);
      }
    } else {
      setmaxnreg_decrease<24>();
      if (warp_index() == 0 && elect_one()) {
        produce<Config>(tiling, product.operands, true, shared, at);
        drain(shared, at, kStages);
      }
    }
  }

 private:
  using Half = float[kScaleBlock / 2];
  static constexpr int kStages = stage_count(kTuning.width);

  static constexpr int kTurnBarrier = 1, kTurnThreads = kConsumers * kWarpgroupThreads;

  __device__ static int first_row() { return (warp_index() - 4) * kWarpRows; }

  __device__ __forceinline__ void add_steps(Half (&sums)[2], int index,
                                            Shared<Config::kCluster>& shared, Position& at) const {
    const Tiling& tiling = product.tiling;
    const Tile tile = tiling.locate<Config>(index);
    const int steps = tiling.schedule.steps, row = tile.row + first_row() + lane_index() / 4;
    const bool backwards = runs_backwards(tiling, index);
    const int starts[] = {min(row, tiling.rows - 1) * steps, min(row + 8, tiling.rows - 1) * steps,
                          tile.column / kScaleBlock * steps,
                          (tile.end_column - 1) / kScaleBlock * steps};
    const auto scales_of = [&](int step) {
      const int k = backwards ? max(steps - 1 - step, 0) : min(step, steps - 1);
      return float4{scales.a[starts[0] + k], scales.a[starts[1] + k], scales.w[starts[2] + k],
                    scales.w[starts[3] + k]};
    };
    const int consumer = warpgroup_index() - 1;
    const uint32_t first = shared_address(shared.stages);
    const uint32_t a = swizzled_offset(first_row() + lane_index() % 16, lane_index() / 16 * 16);
    const uint64_t w = descriptor_k_major(first + kTileRows * kStepBytes);
    float4 next = scales_of(0);
#pragma unroll 1
    for (int step = 0; step < steps; ++step, at.advance(kStages)) {
      const uint32_t offset = at.stage * (stage_bytes(kTuning.width) / 16);
      shared.ring.wait_full(at);
      uint32_t rows[kStepBytes / 32][4];  // Read once for both halves.
#pragma unroll
      for (int k = 0; k < kStepBytes / 32; ++k)
        ldmatrix_x4(rows[k], first + 16 * offset + (a ^ 32 * k));
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        Half part;
        if constexpr (kInTurns) named_barrier_sync(kTurnBarrier + consumer, kTurnThreads);
        wgmma_fence();
#pragma unroll
        for (int k = 0; k < kStepBytes / 32; ++k) {
          wgmma_e4m3(part, rows[k], w + (offset + half * kScaleBlock * kStepBytes / 16 + 2 * k),
                     k > 0);
        }
        wgmma_commit();
        if constexpr (kInTurns) named_barrier_arrive(kTurnBarrier + 1 - consumer, kTurnThreads);
        const float of_w = half == 0 ? next.z : next.w;
        const float factors[] = {next.x * of_w, next.y * of_w};
        if (half == 1) next = scales_of(step + 1);
        wgmma_wait<0>();
        fence_registers(part);
        if (half == 1) shared.ring.release(at.stage);
#pragma unroll
        for (int i = 0; i < kScaleBlock / 2; ++i) sums[half][i] += part[i] * factors[i / 2 % 2];
        fence_registers(sums[half]);
      }
    }
  }

  __device__ __forceinline__ void finish(const Half (&sums)[2], const Tile& tile,
                                         Shared<Config::kCluster>& shared) const {
    const int row = first_row();
    if (tile.row + row >= product.tiling.rows) return;
    Slots slots(shared.staged(row));
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int column = tile.column + half * kScaleBlock;
      if (column >= tile.end_column) break;
#pragma unroll
      for (int slot = 0; slot < Slots::kCount; ++slot) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const float* pair = &sums[half][8 * slot + 2 * i];
          slots.pairs[slot][i] = pack<bf16>(pair[0], pair[1]);
        }
        slots.stage(slot);
      }
      __syncwarp();
      product.finish(tile, Staged{shared.staged(row), tile.row + row, column,
                                  min(kScaleBlock, tile.end_column - column)});
      __syncwarp();
    }
  }
};

/// For a problem of one batch. It needs no workspace.
template <Tuning kTuning, bool kInTurns = false, typename Op>
int run_block_scaled(const Op& op, const Problem& problem, const BlockScales& scales,
                     const hawkeye_call* call) {
  using Scaled = BlockScaledProduct<Op, kTuning, kInTurns>;
  Scaled scaled{{op}, scales};
  auto& product = scaled.product;
  if (problem.batch != 1 ||
      !product.describe(problem, product.resident_clusters(kernel<Scaled>), nullptr) ||
      max(problem.rows, problem.columns) * product.tiling.schedule.steps > INT32_MAX) {
    return HAWKEYE_UNSUPPORTED;
  }
  return launch(kernel<Scaled>, product.launch_shape(), call, scaled);
}

}  // namespace hawkeye::families::product::sm90

#endif
