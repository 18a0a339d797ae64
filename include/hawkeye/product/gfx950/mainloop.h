// The matrix product of MI350's reference kernels. Compiled only: it has not run on that chip.
//
// A block of 8 waves sums 256 x 256 outputs, and each chiplet takes a compact patch of tiles. The
// upper and lower four waves play ping-pong, one of each on every SIMD: between two barriers, one
// side reads a step from LDS and starts the next step's copies, while the other multiplies.
//
//   interval   2s                2s + 1            2s + 2
//   upper      read s, copy s+1  multiply s, wait  read s+1, copy s+2
//   lower      multiply s-1      read s, copy s+1  multiply s, wait
//
// The lower waves' copies land too late for the upper ones, so they copy only their own rows of a.
#ifndef HAWKEYE_PRODUCT_GFX950_MAINLOOP_H
#define HAWKEYE_PRODUCT_GFX950_MAINLOOP_H

#include <hawkeye/pipeline/tile_order.h>
#include <hawkeye/product/gfx950/tile.h>

namespace hawkeye::gfx950 {

constexpr int kTile = 256;
using Tile = MfmaTile<kTile, kTile>;

/// The BF16 product. Others derive from it, and hide what differs.
struct Gemm {
  /// What a step needs besides its operands: in LDS, and then in a wave's registers.
  struct StagedScales {};
  struct Scales {};

  /// Under the same rule as the operands: those of w are the upper waves' to copy.
  __device__ void copy_scales(StagedScales&, const Tile&, int /*step*/) const {}
  __device__ static Scales read_scales(const StagedScales&) { return {}; }

  __device__ static void multiply(Tile& tile, const Tile::Operands& operands, Scales) {
    tile.multiply_bf16(operands);
  }

  /// May change the sums before they are rounded. Some may lie outside the output.
  __device__ void finish(Tile&) const {}
};

__device__ inline bool is_upper_wave() { return wave_index() < Tile::kWavesAcross; }

namespace detail {

template <typename Op, int kBand>
__global__ void __launch_bounds__(Tile::kThreads) gemm(Matmul p, Op op) {
  __shared__ Tile::Stage stages[2];
  __shared__ typename Op::StagedScales staged_scales[2];
  const TilePosition position = banded_tile<kBand>(chiplet_order(blockIdx.x, gridDim.x),
                                                   ceil_div(p.m, kTile), ceil_div(p.n, kTile));
  Tile tile(p, position.row * kTile, position.column * kTile);
  const auto copy = [&](int step) {
    Tile::Stage& stage = stages[step % 2];
    tile.a_rows.copy<32>(stage.a, 32 * wave_index(), step * kStepBytes);
    if (is_upper_wave()) tile.w_rows.copy<64>(stage.w, 64 * wave_index(), step * kStepBytes);
    op.copy_scales(staged_scales[step % 2], tile, step);
  };

  copy(0);
  wait_for_copies();
  block_barrier();
  if (!is_upper_wave()) block_barrier();
  const int steps = static_cast<int>(ceil_div(p.row_bytes, kStepBytes));
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    if (step + 1 < steps) copy(step + 1);
    const Tile::Operands operands = Tile::read(stages[step % 2]);
    const auto scales = Op::read_scales(staged_scales[step % 2]);
    block_barrier();
    set_priority<1>();
    Op::multiply(tile, operands, scales);
    tile.hold_sums();
    set_priority<0>();
    wait_for_copies();
    block_barrier();
  }
  op.finish(tile);
  tile.store(p);
  if (is_upper_wave()) block_barrier();
}

}  // namespace detail

/// A row must be a multiple of `row_multiple` bytes. A short last step is filled with other bytes
/// of the operand, which the product must then cancel.
inline bool serves(const Matmul& p, int row_multiple = kStepBytes) {
  return p.m > 0 && p.n > 0 && p.row_bytes > 0 && p.n % 8 == 0 && p.row_bytes % row_multiple == 0 &&
         Tile::can_address(p);
}

template <int kBand, typename Op>
int launch_gemm(const Matmul& p, const Op& op, const hawkeye_call* call) {
  const unsigned tiles = ceil_div(p.m, kTile) * ceil_div(p.n, kTile);
  return launch(detail::gemm<Op, kBand>, {tiles, Tile::kThreads}, call, p, op);
}

}  // namespace hawkeye::gfx950

#endif
