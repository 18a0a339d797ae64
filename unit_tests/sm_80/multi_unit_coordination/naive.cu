// Bottleneck: the output has four tiles, so four SMs walk all of a long K while the rest idle.
// Counter: the average SM is active in few cycles.
#include <hawkeye/product/sm80/tile.h>

using namespace hawkeye;

constexpr int kRows = 128, kColumns = 128, kStages = 3;
using Tile = MmaTile<kRows, kColumns>;
using Stages = Tile::Stage[kStages];

__global__ void __launch_bounds__(Tile::kThreads) matmul(Matmul p) {
  Tile tile{int(blockIdx.x) * kRows, int(blockIdx.y) * kColumns};
  tile.accumulate(dynamic_shared<Stages>(), p, 0, p.steps());
  tile.store(p);
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  if (!p.divides_into(kRows, kColumns)) return HAWKEYE_UNSUPPORTED;
  LaunchShape shape{p.grid(kRows, kColumns), Tile::kThreads, sizeof(Stages)};
  return launch(matmul, shape, call, p);
}
