// Bottleneck: arithmetic. A vector instruction does 64 or 128 multiply-adds.
// Mechanism: one MFMA does 8,192, on operands that the wave's 64 lanes hold between them.
// Counter: the share of cycles with the matrix cores busy rises.
#include <hawkeye/product/gfx950/tile.h>

using namespace hawkeye;

constexpr int kRows = 128, kColumns = 128;
using Tile = MfmaTile<kRows, kColumns>;

// The wave's 64 x 64 sums. d[i][j] is row 16i + lane % 16, and four columns from 16j + 4 (lane /
// 16).
__device__ void multiply(Floats4 (&d)[4][4], const Tile::Stage& stage) {
  const int row = Tile::wave_row(), column = Tile::wave_column();
  for (int k = 0; k < kStepBytes; k += 64) {
    Words4 a[4], w[4];
    for (int i = 0; i < 4; ++i) {
      a[i] = read_operand(stage.a, row + 16 * i, k);
      w[i] = read_operand(stage.w, column + 16 * i, k);
    }
    // With w first, a lane's four sums lie along a row of the output.
    for (int i = 0; i < 4; ++i) {
      for (int j = 0; j < 4; ++j) mfma_bf16(d[i][j], w[j], a[i]);
    }
  }
}

__global__ void __launch_bounds__(Tile::kThreads) matmul(Matmul p) {
  __shared__ Tile::Stage stages[2];
  Tile tile(p, blockIdx.x * kRows, blockIdx.y * kColumns);
  tile.run(stages, p.steps(), [&](const Tile::Stage& stage, int) { multiply(tile.d, stage); });
  tile.store(p);
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  if (!Tile::serves(p)) return HAWKEYE_UNSUPPORTED;
  return launch(matmul, {p.grid(kRows, kColumns), Tile::kThreads}, call, p);
}
