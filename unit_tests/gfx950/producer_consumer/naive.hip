// Bottleneck: the two waves of a SIMD keep step, so they read LDS together while its matrix core
// idles, and then compete for it.
// Counter: the matrix cores idle in each step's first part.
#include <hawkeye/product/gfx950/tile.h>

using namespace hawkeye;

constexpr int kRows = 256, kColumns = 256;
using Tile = MfmaTile<kRows, kColumns>;

__global__ void __launch_bounds__(Tile::kThreads) matmul(Matmul p) {
  __shared__ Tile::Stage stages[2];
  Tile tile(p, blockIdx.x * kRows, blockIdx.y * kColumns);
  // Each half copies its own rows of a. The upper half copies w, which it needs first.
  const bool upper = wave_index() < Tile::kWavesAcross;
  const auto copy = [&](int step) {
    Tile::Stage& stage = stages[step % 2];
    tile.a_rows.copy<32>(stage.a, 32 * wave_index(), step * kStepBytes);
    if (upper) tile.w_rows.copy<64>(stage.w, 64 * wave_index(), step * kStepBytes);
  };
  copy(0);
  wait_for_copies();
  block_barrier();
#pragma unroll 1
  for (int step = 0; step < p.steps(); ++step) {
    if (step + 1 < p.steps()) copy(step + 1);
    const Tile::Operands operands = Tile::read(stages[step % 2]);
    tile.multiply_bf16(operands);
    tile.hold_sums();
    wait_for_copies();
    block_barrier();
  }
  tile.store(p);
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  if (!Tile::serves(p)) return HAWKEYE_UNSUPPORTED;
  return launch(matmul, {p.grid(kRows, kColumns), Tile::kThreads}, call, p);
}
