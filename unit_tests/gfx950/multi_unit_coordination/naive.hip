// Bottleneck: neighbouring blocks need the same rows of a, but go to 8 different chiplets, and each
// chiplet's L2 fetches them for itself.
// Counter: L2 misses cover a 8 times.
#include <hawkeye/product/gfx950/tile.h>

using namespace hawkeye;

constexpr int kRows = 128, kColumns = 128;
using Tile = MfmaTile<kRows, kColumns>;

__global__ void __launch_bounds__(Tile::kThreads) matmul(Matmul p) {
  __shared__ Tile::Stage stages[2];
  const int index = blockIdx.x;
  const int columns = p.n / kColumns;
  Tile tile(p, index / columns * kRows, index % columns * kColumns);
  tile.run_bf16(stages, p.steps());
  tile.store(p);
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  if (!Tile::serves(p)) return HAWKEYE_UNSUPPORTED;
  const unsigned tiles = p.m / kRows * (p.n / kColumns);
  return launch(matmul, {tiles, Tile::kThreads}, call, p);
}
