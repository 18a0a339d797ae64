// The way of FP4 block scales to Blackwell's matrix unit: from rows to scale tiles in the
// workspace, by TMA to shared memory, and by tcgen05.cp to tensor memory.
#ifndef HAWKEYE_PRODUCT_SM100_SCALE_TILES_H
#define HAWKEYE_PRODUCT_SM100_SCALE_TILES_H

#include <hawkeye/product/quantized_matmul.h>
#include <hawkeye/sm100/tcgen05.h>
#include <hawkeye/sm90/tma.h>

namespace hawkeye {

/// Scale tiles for 128 rows in one step of K.
template <typename Format>
constexpr int kScaleTilesPerStep = 2 * kStepBytes / Format::kBlockValues / 4;

/// One step for 128 x 256 outputs. A block of a pair holds half of w, but all of its scales.
template <typename Format, int kBlocks = 1>
struct Fp4Stage : MatmulStage<128, 256 / kBlocks> {
  static constexpr int kTiles = kScaleTilesPerStep<Format>;
  /// Tensor memory for a step's scales: those of a, then for each tile of K both halves of w's.
  static constexpr int kScaleColumns = 3 * kTiles * kScaleTileColumns;

  uint8_t a_scales[kTiles][kScaleTileBytes];
  uint8_t w_scales[2][kTiles][kScaleTileBytes];

  __device__ static uint32_t a_column(int tile) { return tile * kScaleTileColumns; }
  __device__ static uint32_t w_column(int tile) { return (kTiles + 2 * tile) * kScaleTileColumns; }

  /// By the multiplier, before the step's MMAs. The matrix unit keeps these copies behind the last
  /// step's MMAs, so one set of columns serves every step.
  __device__ void copy_scales(uint32_t scales) const {
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      tcgen05_copy_scales<kBlocks>(scales + a_column(tile), shared_address(a_scales[tile]));
      tcgen05_copy_scales<kBlocks>(scales + w_column(tile), shared_address(w_scales[0][tile]));
      tcgen05_copy_scales<kBlocks>(scales + w_column(tile) + kScaleTileColumns,
                                   shared_address(w_scales[1][tile]));
    }
  }
};

namespace detail {

/// Block (x, y) fills 8 tiles of K for the x-th 128 rows of a, then of w. A thread moves one row's
/// four scales, so that neighbours read one sector together.
template <typename Format>
__global__ void tile_scales(Fp4Matmul<Format> p, uint8_t* tiles) {
  grid_launch_dependents();
  const int a_groups = ceil_div(p.m, 128), group = blockIdx.x;
  const bool of_a = group < a_groups;
  const int64_t across = p.blocks() / 4, tile = blockIdx.y * 8 + threadIdx.x;
  const int64_t row = (of_a ? group : group - a_groups) * 128 + threadIdx.y;
  if (tile >= across) return;
  const auto* words = reinterpret_cast<const uint32_t*>(of_a ? p.a_scales : p.w_scales);
  uint8_t* to = tiles + (group * across + tile) * kScaleTileBytes;
  *reinterpret_cast<uint32_t*>(to + scale_tile_offset(threadIdx.y, 0)) =
      row < (of_a ? p.m : p.n) ? words[row * across + tile] : 0;
}

}  // namespace detail

/// A copy's coordinates are {0, step * kScaleTilesPerStep, row / 128}.
struct ScaleMaps {
  CUtensorMap a, w;

  template <typename Format>
  static size_t workspace_bytes(const Fp4Matmul<Format>& p) {
    return size_t(ceil_div(p.m, 128) + ceil_div(p.n, 128)) * 128 * p.blocks();
  }

  /// Launches the rearrangement into the call's workspace, and describes the result.
  template <typename Format>
  int prepare(const Fp4Matmul<Format>& p, const hawkeye_call* call) {
    constexpr int kWords = kScaleTileBytes / 4, kTiles = kScaleTilesPerStep<Format>;
    const int a_groups = ceil_div(p.m, 128), w_groups = ceil_div(p.n, 128);
    const int64_t across = p.blocks() / 4;
    auto* tiles = static_cast<uint8_t*>(call->workspace);
    const uint8_t* w_tiles = tiles + a_groups * across * kScaleTileBytes;
    if (!encode_tensor_map<3>(
            a, {tiles, 4, {kWords, across, a_groups}, {kWords, kTiles, 1}, Swizzle::kNone}) ||
        !encode_tensor_map<3>(
            w, {w_tiles, 4, {kWords, across, w_groups}, {kWords, kTiles, 2}, Swizzle::kNone})) {
      return HAWKEYE_UNSUPPORTED;
    }
    return launch(detail::tile_scales<Format>,
                  {dim3(a_groups + w_groups, ceil_div(across, 8)), dim3(8, 128)}, call, p, tiles);
  }
};

}  // namespace hawkeye

#endif
