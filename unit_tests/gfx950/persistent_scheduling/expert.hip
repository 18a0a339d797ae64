// Bottleneck: reads of operands that fell out of L2.
// Mechanism: resident blocks loop over the tiles, column by column within a band of rows, so the
// tiles in flight on a chiplet share their operands.
// Counter: L2 misses fall.
#include <hawkeye/pipeline/tile_order.h>
#include <hawkeye/product/gfx950/tile.h>

using namespace hawkeye;

constexpr int kRows = 128, kColumns = 128;
using Tile = MfmaTile<kRows, kColumns>;

__global__ void __launch_bounds__(Tile::kThreads) matmul(Matmul p) {
  __shared__ Tile::Stage stages[2];
  const auto work = [&](int row, int column) {
    Tile tile(p, row * kRows, column * kColumns);
    tile.run_bf16(stages, p.steps());
    tile.store(p);
  };
  const int columns = p.n / kColumns;
  const unsigned rows = p.m / kRows, tiles = rows * columns;
  for (unsigned turn = blockIdx.x; turn < tiles; turn += gridDim.x) {
    const TilePosition position = banded_tile<8>(chiplet_order(turn, tiles), rows, columns);
    work(position.row, position.column);
    block_barrier();  // Every wave has read the stages before the next tile's copies start.
  }
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  if (!Tile::serves(p)) return HAWKEYE_UNSUPPORTED;
  const unsigned blocks =
      min(p.m / kRows * (p.n / kColumns), resident_blocks(matmul, {.block = Tile::kThreads}));
  return launch(matmul, {blocks, Tile::kThreads}, call, p);
}
