// A product of FP8 operands whose scales change along the depth: one for each 1 x 128 of A, and for
// each 128 x 128 of W. It takes the hooks of an e4m3 product with one weight and stored results.
//
// The tiles and their loads are those of mainloop.h. But each step's sums must leave the unit to be
// scaled, which takes a second accumulator, of half a tile. One warpgroup scales while the other
// multiplies, so whatever else it waits for stalls the tensor cores: a step reads the next one's
// rows and scales. No registers are left to hand a tile over, so each warp stores its own rows.
#ifndef HAWKEYE_PRODUCT_SM90_BLOCK_SCALED_H
#define HAWKEYE_PRODUCT_SM90_BLOCK_SCALED_H

#include <hawkeye/cuda/scheduling.h>
#include <hawkeye/product/sm90/block_scales.h>
#include <hawkeye/product/sm90/tiled.h>

namespace hawkeye::families::product::sm90 {

/// A kernel's parameter. With kInTurns, barriers make the warpgroups start their products in turn.
template <typename Op, Tuning kTuning, bool kInTurns>
struct BlockScaledProduct {
  using Config = typename Product<Op, kTuning>::Config;

  static_assert(Config::kFp8 && Op::kWeights == 1 && !kReduces<typename Op::Results>);
  static_assert(kTuning.width == 2 * kScaleBlock && !kTuning.split);

  Product<Op, kTuning> product;
  BlockScales scales;
  bool stores_by_tma;  ///< Which an op with no hooks does, if its rows are aligned.
  CUtensorMap results;

  /// False if the problem is not served.
  bool describe(const Problem& problem, int clusters) {
    if (problem.batch != 1 || !product.describe(problem, clusters, nullptr)) return false;
    const TensorLayout<2> layout{.data = problem.results[0],
                                 .element_bytes = sizeof(bf16),
                                 .sizes = {problem.columns, problem.rows},
                                 .box = {kPanelColumns, kWarpRows}};
    stores_by_tma = kSame<Op, Hooks<e4m3>> && problem.columns % kRunColumns == 0 &&
                    encode_tensor_map(results, layout);
    return max(problem.rows, problem.columns) * product.tiling.schedule.steps <= INT32_MAX;
  }

  __device__ auto& set_up() const { return product.set_up(); }

  __device__ __forceinline__ void multiply(Shared<Config::kCluster>& shared) const {
    if (warpgroup_index() > 0) {
      setmaxnreg_increase<240>();
      consume(at_opaque_address(shared));
    } else {
      setmaxnreg_decrease<24>();
      if (warp_index() == 0 && elect_one()) {
        Position at;
        produce<Config>(product.tiling, product.operands, true, shared, at);
        drain(shared, at, kStages);
      }
    }
  }

 private:
  using Half = float[kScaleBlock / 2];
  static constexpr int kStages = stage_count(kTuning.width);
  static constexpr int kStageBytes = stage_bytes(kTuning.width), kProducts = kStepBytes / 32;
  static constexpr int kTurnBarrier = 1, kTurnThreads = kConsumers * kWarpgroupThreads;

  __device__ static int first_row() { return (warp_index() - 4) * kWarpRows; }

  __device__ __forceinline__ void consume(Shared<Config::kCluster>& shared) const {
    const Tiling& tiling = product.tiling;
    Position at;
    Tile next;
    ScaleReader reader;
    const auto open = [&](int round) __attribute__((always_inline)) {
      const WorkItem item = tiling.item(Config::worker(), round, true);
      if (item.kind == WorkItem::kDone) return false;
      next = tiling.locate<Config>(item.tile);
      reader = {scales, tiling, next, first_row(), runs_backwards(tiling, item.tile)};
      return true;
    };
    if (kInTurns && warpgroup_index() == 2) named_barrier_arrive(kTurnBarrier, kTurnThreads);
    bool more = open(0);
#pragma unroll 1
    for (int round = 1; more; ++round) {
      const Tile tile = next;
      Half sums[2] = {};
      add_steps(sums, reader, shared, at);
      finish(sums[0], tile, tile.column, shared);
      more = open(round);  // While the first half leaves the staging.
      finish(sums[1], tile, tile.column + kScaleBlock, shared);
    }
    tma_store_wait_read();
  }

  __device__ __forceinline__ void add_steps(Half (&sums)[2], ScaleReader& reader,
                                            Shared<Config::kCluster>& shared, Position& at) const {
    const int last = product.tiling.schedule.steps - 1, consumer = warpgroup_index() - 1;
    const uint32_t first = shared_address(shared.stages);
    const uint32_t a = swizzled_offset(first_row() + lane_index() % 16, lane_index() / 16 * 16);
    // The shuffle keeps ptxas from finding it anew in each step.
    const uint64_t w =
        __shfl_sync(kAllLanes, descriptor_k_major(first + kTileRows * kStepBytes), 0);
    uint32_t rows[kProducts][4];  // Read once for both halves.
    const auto read_rows = [&] {
#pragma unroll
      for (int k = 0; k < kProducts; ++k)
        ldmatrix_x4(rows[k], first + at.stage * kStageBytes + (a ^ 32 * k));
    };
    const auto issue = [&](Half& part, int half) __attribute__((always_inline)) {
      const uint32_t offset = at.stage * (kStageBytes / 16) + half * kScaleBlock * kStepBytes / 16;
      if constexpr (kInTurns) named_barrier_sync(kTurnBarrier + consumer, kTurnThreads);
      wgmma_fence();
#pragma unroll
      for (int k = 0; k < kProducts; ++k)
        wgmma_e4m3(part, rows[k], moved(w, offset + 2 * k), k > 0);
      wgmma_commit();
      if constexpr (kInTurns) named_barrier_arrive(kTurnBarrier + 1 - consumer, kTurnThreads);
    };
    shared.ring.wait_full(at);
    read_rows();
    ScaleFactors coming = reader.exchange(min(1, last));
    const auto take = [&](int step, bool more) __attribute__((always_inline)) {
      const ScaleFactors factors = coming;
      const uint32_t stage = at.stage;
      Half part;
      issue(part, 0);
      settle(part);
      add_scaled(sums[0], part, factors.of[0]);
      issue(part, 1);
      at.advance(kStages);
      if (more) {
        shared.ring.wait_full(at);
        coming = reader.exchange(min(step + 2, last));
      }
      settle(part);
      if (more) read_rows();
      shared.ring.release(stage);
      add_scaled(sums[1], part, factors.of[1]);
    };
#pragma unroll 1
    for (int step = 0; step < last; ++step) take(step, true);
    take(last, false);  // A branch in the loop would cost the descriptors their uniform registers.
  }

  __device__ __forceinline__ static void settle(Half& part) {
    wgmma_wait<0>();
    fence_registers(part);
  }

  __device__ __forceinline__ static void add_scaled(Half& sums, const Half& part,
                                                    const float (&of_row)[2]) {
#pragma unroll
    for (int i = 0; i < kScaleBlock / 2; ++i) sums[i] += part[i] * of_row[i / 2 % 2];
    fence_registers(sums);
  }

  /// This warp's rows of the half that starts at `column`.
  __device__ __forceinline__ void finish(const Half& sums, const Tile& tile, int column,
                                         Shared<Config::kCluster>& shared) const {
    const Staged staged{shared.staged(first_row()), tile.row + first_row(), column,
                        min(kScaleBlock, tile.end_column - column)};
    if (staged.row >= product.tiling.rows || staged.columns <= 0) return;
    Slots slots(staged.sums);
#pragma unroll
    for (int i = 0; i < kScaleBlock / 4; ++i)
      slots.pairs[i / 4][i % 4] = pack<bf16>(sums[2 * i], sums[2 * i + 1]);
    tma_store_wait_read();
    __syncwarp();
#pragma unroll
    for (int slot = 0; slot < Slots::kCount; ++slot) slots.stage(slot);
    if (stores_by_tma) return store_by_tma(staged);
    __syncwarp();
    product.finish(tile, staged);
  }

  __device__ __forceinline__ void store_by_tma(const Staged& staged) const {
    constexpr Evict kEvict = kTuning.reread ? Evict::kNormal : Evict::kFirst;
    fence_proxy_async();
    __syncwarp();
    if (elect_one()) {
      const uint32_t panel = shared_address(staged.sums);
      tma_store(results, {staged.column, staged.row}, panel, kEvict);
      if (staged.columns > kPanelColumns)
        tma_store(results, {staged.column + kPanelColumns, staged.row}, panel + kPanelBytes,
                  kEvict);
      tma_store_commit();
    }
    __syncwarp();
  }
};

/// For a problem of one batch. It needs no workspace.
template <Tuning kTuning, bool kInTurns = false, typename Op>
int run_block_scaled(const Op& op, const Problem& problem, const BlockScales& scales,
                     const hawkeye_call* call) {
  using Scaled = BlockScaledProduct<Op, kTuning, kInTurns>;
  Scaled scaled{{op}, scales};
  if (!scaled.describe(problem, scaled.product.resident_clusters(kernel<Scaled>)))
    return HAWKEYE_UNSUPPORTED;
  return launch(kernel<Scaled>, scaled.product.launch_shape(), call, scaled);
}

}  // namespace hawkeye::families::product::sm90

#endif
