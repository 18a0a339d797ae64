// Bottleneck: DRAM reads of operands that fell out of L2.
// Mechanism: resident blocks loop over the tiles, column by column within a band of rows, so the
// tiles in flight share their operands.
// Counter: DRAM reads fall to about the size of the inputs.
#include <hawkeye/product/sm80/tile.h>

using namespace hawkeye;

constexpr int kRows = 64, kColumns = 256, kStages = 4;
using Tile = MmaTile<kRows, kColumns>;
using Stages = Tile::Stage[kStages];

__device__ int2 corner(const Matmul& p, int index) {
  const int columns = p.n / kColumns;
  constexpr int kBand = 16;  // Rows of tiles. The last band may have fewer.
  const int first_row = index / (kBand * columns) * kBand, within = index % (kBand * columns);
  const int height = min(kBand, p.m / kRows - first_row);
  return {(first_row + within % height) * kRows, within / height * kColumns};
}

__global__ void __launch_bounds__(Tile::kThreads) matmul(Matmul p, int tiles) {
  for (int index = blockIdx.x; index < tiles; index += gridDim.x) {
    const auto [row, column] = corner(p, index);
    Tile tile{row, column};
    tile.accumulate(dynamic_shared<Stages>(), p, 0, p.steps());
    tile.store(p);
  }
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  if (!p.divides_into(kRows, kColumns)) return HAWKEYE_UNSUPPORTED;
  const int tiles = p.m / kRows * (p.n / kColumns);
  LaunchShape shape{.block = Tile::kThreads, .shared_bytes = sizeof(Stages)};
  shape.grid = min(tiles, resident_blocks(matmul, shape));
  return launch(matmul, shape, call, p, tiles);
}
