// The matrix product of Blackwell's reference kernels. Compiled only: it has not run on that chip.
//
// Resident pairs of blocks walk 256 x 256 tiles in bands. In each pair one thread issues every MMA,
// and the epilogue of one tile overlaps the next tile's MMAs. TMA serves the ragged edges.
#ifndef HAWKEYE_PRODUCT_SM100_MAINLOOP_H
#define HAWKEYE_PRODUCT_SM100_MAINLOOP_H

#include <hawkeye/pipeline/tile_order.h>
#include <hawkeye/product/sm100/scale_tiles.h>
#include <hawkeye/product/sm100/tile.h>
#include <hawkeye/sm100/tma_pair.h>

namespace hawkeye::sm100 {

constexpr int kTile = 256, kPanelColumns = 64;

/// A product derives from this, and adds
///   static void multiply(uint32_t d, uint32_t scales, const Stage&, bool accumulate);
struct Gemm {
  using Stage = MatmulStage<kTileRows, kTile / 2>;
  /// Two accumulators take all 512 columns of tensor memory. Where scales need room, they overlap
  /// by one panel instead, which the epilogue reads first.
  static constexpr bool kOverlapAccumulators = false;

  MatmulMaps maps;
  CUtensorMap out;
  int m, n, steps;

  [[nodiscard]] bool describe(const Matmul& p) {
    m = p.m;
    n = p.n;
    steps = static_cast<int>(ceil_div(p.row_bytes, kStepBytes));
    return m > 0 && n > 0 && steps > 0 && n % kPanelColumns == 0 && p.row_bytes % 16 == 0 &&
           maps.encode(p, kTileRows, kTile / 2) &&
           encode_tensor_map<2>(out, {p.out, 2, {n, m}, {kPanelColumns, 32}});
  }

  /// `row` is this block's first, and `column` the pair's.
  __device__ void copy(Stage& stage, Mbarrier& full, int row, int column, int step) const {
    const int w_row = column + static_cast<int>(cluster_rank()) * (kTile / 2);
    tma_load_for_pair(shared_address(stage.a), maps.a, {step * kStepBytes, row}, full);
    tma_load_for_pair(shared_address(stage.w), maps.w, {step * kStepBytes, w_row}, full);
  }

  /// May change 32 sums of a row before they are rounded. The row may lie past the last.
  __device__ void finish(float (&)[32], int /*row*/, int /*column*/) const {}
};

/// The base of a product of FP4 operands.
template <typename Format>
struct Fp4Gemm : Gemm {
  using Stage = Fp4Stage<Format, 2>;
  static constexpr bool kOverlapAccumulators = true;
  static_assert(Stage::kScaleColumns <= kPanelColumns);

  ScaleMaps scale_maps;

  __device__ void copy(Stage& stage, Mbarrier& full, int row, int column, int step) const {
    Gemm::copy(stage, full, row, column, step);
    const int tile = step * Stage::kTiles;
    tma_load_for_pair(shared_address(stage.a_scales), scale_maps.a, {0, tile, row / 128}, full);
    tma_load_for_pair(shared_address(stage.w_scales), scale_maps.w, {0, tile, column / 128}, full);
  }
};

namespace detail {

template <typename Op, int kStages>
struct GemmShared {
  // Overlapping accumulators share one slot: releasing it frees the common panel of this tile, and
  // shows that the tile before has been read in full.
  using Pipeline =
      Tcgen05Pipeline<typename Op::Stage, kStages, 512, 2, Op::kOverlapAccumulators ? 1 : 2>;

  alignas(1024) uint8_t panels[4][2][32 * 128];  ///< Two for each epilogue warp, used in turn.
  Pipeline pipeline;
};

/// By one warp: sends its 32 rows of 64 columns to the output. `read` runs once tensor memory has
/// been read.
template <typename Op, typename Read>
__device__ void store_panel(const Op& op, uint32_t d, uint8_t* panel, int row, int column,
                            Read read) {
  float sums[2][32];
  tmem_load(sums[0], d);
  tmem_load(sums[1], d + 32);
  read();
  const int lane = lane_index();
  if (lane == 0) tma_store_wait_read<1>();
  __syncwarp();
  if (column < op.n) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      op.finish(sums[half], row + lane, column + 32 * half);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        *reinterpret_cast<uint4*>(panel + swizzled_offset(lane, 64 * half + 16 * i)) =
            pack_chunk(sums[half], 8 * i);
      }
    }
  }
  fence_proxy_async();
  __syncwarp();
  if (lane == 0) {
    if (column < op.n && row < op.m) tma_store(op.out, {column, row}, shared_address(panel));
    tma_store_commit();  // Even if empty, so that groups and panels stay in step.
  }
  __syncwarp();
}

template <typename Op, int kStages, int kBand>
__global__ void __launch_bounds__(GemmShared<Op, kStages>::Pipeline::kThreads, 1)
    gemm(const __grid_constant__ Op op) {
  using Shared = GemmShared<Op, kStages>;
  constexpr int kPanels = kTile / kPanelColumns;
  constexpr int kSecond = Op::kOverlapAccumulators ? kTile - kPanelColumns : kTile;
  Shared& shared = dynamic_shared<Shared>();
  auto& pipeline = shared.pipeline;
  const Role role = pipeline.begin();
  grid_dependency_wait();

  const uint32_t rows = ceil_div(op.m, kTile), columns = ceil_div(op.n, kTile);
  const uint32_t tmem = pipeline.tmem;
  typename Shared::Pipeline::Position at;
  typename Shared::Pipeline::Slot slot;
  const auto for_each_tile = [&](auto work) {
    bool second = false;
    for (uint32_t index = blockIdx.x / 2; index < rows * columns; index += gridDim.x / 2) {
      const TilePosition tile = banded_tile<kBand>(index, rows, columns);
      work(tile.row * kTile + static_cast<int>(cluster_rank()) * kTileRows, tile.column * kTile,
           second);
      second = !second;
      slot.advance();
    }
  };

  if (role == Role::kLoad) {
    for_each_tile([&](int row, int column, bool) {
      pipeline.load(at, op.steps, [&](auto& stage, Mbarrier& full, int step) {
        op.copy(stage, full, row, column, step);
      });
    });
  } else if (role == Role::kMultiply) {
    for_each_tile([&](int, int, bool second) {
      pipeline.multiply(at, slot, op.steps, [&](const auto& stage, bool accumulate) {
        Op::multiply(tmem + second * kSecond, tmem + kSecond + kTile, stage, accumulate);
      });
    });
  } else if (role == Role::kEpilogue) {
    const int warp = warp_index();
    for_each_tile([&](int row, int column, bool second) {
      pipeline.wait_for_sums(slot);
#pragma unroll 1
      for (int i = 0; i < kPanels; ++i) {
        // From the middle of tensor memory outwards, so that a common panel comes first.
        const int first = (second ? i : kPanels - 1 - i) * kPanelColumns;
        store_panel(op, tmem + second * kSecond + first, shared.panels[warp][i % 2],
                    row + 32 * warp, column + first, [&] {
                      if (i == (Op::kOverlapAccumulators ? 0 : kPanels - 1)) {
                        pipeline.release_sums(slot);
                      }
                    });
      }
    });
    if (lane_index() == 0) tma_store_wait_read();
  }
  pipeline.end();
}

}  // namespace detail

/// Its set-up may overlap the end of the call's previous launch, if there is one.
template <int kStages, int kBand, typename Op>
int launch_gemm(const Op& op, const hawkeye_call* call, bool after_launch = false) {
  using Shared = detail::GemmShared<Op, kStages>;
  static_assert(sizeof(Shared) <= 227 * 1024, "too many stages for shared memory");
  constexpr auto kKernel = detail::gemm<Op, kStages, kBand>;
  LaunchShape shape{.block = Shared::Pipeline::kThreads,
                    .shared_bytes = sizeof(Shared),
                    .cluster = 2,
                    .overlap_previous = after_launch};
  const int pairs = resident_blocks(kKernel, shape) / 2;
  if (pairs == 0) return HAWKEYE_UNSUPPORTED;
  shape.grid = 2 * min(ceil_div(op.m, kTile) * ceil_div(op.n, kTile), pairs);
  return launch(kKernel, shape, call, op);
}

}  // namespace hawkeye::sm100

#endif
