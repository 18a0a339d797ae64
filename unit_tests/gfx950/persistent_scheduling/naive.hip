// Bottleneck: a chiplet's blocks take tiles row by row, so each row of tiles streams all of w,
// which is larger than its L2, again.
// Counter: L2 misses are many times the lines of the operands.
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
  const int index = chiplet_order(blockIdx.x, gridDim.x);
  work(index / columns, index % columns);
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  if (!Tile::serves(p)) return HAWKEYE_UNSUPPORTED;
  const unsigned blocks = p.m / kRows * (p.n / kColumns);
  return launch(matmul, {blocks, Tile::kThreads}, call, p);
}
