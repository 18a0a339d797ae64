// Bottleneck: every multiply-add is a vector instruction, so the matrix cores idle.
// Mechanism: none; each lane sums its 4 x 16 outputs from words of LDS.
// Counter: the matrix cores are busy in no cycle.
#include <hawkeye/product/gfx950/tile.h>

using namespace hawkeye;

constexpr int kRows = 128, kColumns = 128;
using Tile = MfmaTile<kRows, kColumns>;

// The wave's 64 x 64 sums. d[i][j] is row 16i + lane % 16, and four columns from 16j + 4 (lane /
// 16).
__device__ void multiply(Floats4 (&d)[4][4], const Tile::Stage& stage) {
  const int row = Tile::wave_row(), column = Tile::wave_column();
  const int lane = lane_index();
  const auto pair_at = [](const uint8_t* panel, int panel_row, int byte) {
    return unpack_bf16(*reinterpret_cast<const uint32_t*>(panel + lds_offset(panel_row, byte)));
  };
#pragma unroll 1
  for (int k = 0; k < kStepBytes; k += 4) {
#pragma unroll
    for (int n = 0; n < 64; ++n) {
      const int i = n / 16, j = n / 4 % 4;
      const float2 a = pair_at(stage.a, row + 16 * i + lane % 16, k);
      const float2 w = pair_at(stage.w, column + 16 * j + lane / 16 * 4 + n % 4, k);
      d[i][j][n % 4] = fmaf(a.x, w.x, fmaf(a.y, w.y, d[i][j][n % 4]));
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
