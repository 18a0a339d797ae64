// Bottleneck: the latency of global memory.
// Mechanism: direct copies fill a ring of stages ahead of the multiply. They finish in order, so a
// wave waits for the oldest by count.
// Counter: the share of cycles with the matrix cores busy rises.
#include <hawkeye/product/gfx950/tile.h>

using namespace hawkeye;

constexpr int kRows = 128, kColumns = 128;
using Tile = MfmaTile<kRows, kColumns>;
constexpr int kStages = 4;

__global__ void __launch_bounds__(Tile::kThreads) matmul(Matmul p) {
  __shared__ Tile::Stage stages[kStages];
  Tile tile(p, blockIdx.x * kRows, blockIdx.y * kColumns);
  // Past the end it copies the last step again, so that the count of copies in flight holds.
  const auto copy = [&](int step) { tile.copy(stages[step % kStages], min(step, p.steps() - 1)); };
  for (int step = 0; step < kStages - 1; ++step) copy(step);
  for (int step = 0; step < p.steps(); ++step) {
    wait_for_copies<(kStages - 2) * Tile::kCopies>();
    block_barrier();  // Every wave's part has landed, and the last step's stage has been read.
    copy(step + kStages - 1);
    tile.multiply_bf16(Tile::read(stages[step % kStages]));
  }
  wait_for_copies();
  tile.store(p);
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  if (!Tile::serves(p)) return HAWKEYE_UNSUPPORTED;
  return launch(matmul, {p.grid(kRows, kColumns), Tile::kThreads}, call, p);
}
