// Bottleneck: the FP8 operands are widened to BF16 first, which doubles their bytes and halves the
// matrix cores' rate.
// Counter: no FP8 operation reaches the matrix cores.
#include <hawkeye/product/gfx950/tile.h>
#include <hawkeye/product/widen.h>

using namespace hawkeye;

constexpr int kRows = 128, kColumns = 128;
using Tile = MfmaTile<kRows, kColumns>;

__global__ void __launch_bounds__(Tile::kThreads) matmul(Matmul p) {
  __shared__ Tile::Stage stages[2];
  Tile tile(p, blockIdx.x * kRows, blockIdx.y * kColumns);
  tile.run_bf16(stages, p.steps());
  tile.store(p);
}

size_t hawkeye_workspace(const hawkeye_call* call) {
  return widened_bytes(Matmul::of(call, HAWKEYE_F8_E4M3));
}

int hawkeye_run(const hawkeye_call* call) {
  auto p = Matmul::of(call, HAWKEYE_F8_E4M3);
  if (!Tile::serves(p)) return HAWKEYE_UNSUPPORTED;
  if (const int error = widen(p, call)) return error;
  return launch(matmul, {p.grid(kRows, kColumns), Tile::kThreads}, call, p);
}
