// Bottleneck: with a short K, writing the output.
// Mechanism: bias and ReLU are applied in registers; lanes swap packed halves of two accumulators,
// and each stores 16 bytes, once.
// Counter: kilobytes written from L2 over all launches halve.
#include <hawkeye/product/gfx950/tile.h>

using namespace hawkeye;

constexpr int kRows = 128, kColumns = 128;
using Tile = MfmaTile<kRows, kColumns>;

__device__ Floats4 unpack(Words2 pairs) {
  const float2 low = unpack_bf16(pairs[0]), high = unpack_bf16(pairs[1]);
  return {low.x, low.y, high.x, high.y};
}

__device__ Words2 bias_relu(Floats4 sums, Words2 bias) {
  return pack_bf16(__builtin_elementwise_max(sums + unpack(bias), Floats4{}));
}

__global__ void __launch_bounds__(Tile::kThreads) matmul(Matmul p, const Words2* bias) {
  __shared__ Tile::Stage stages[2];
  Tile tile(p, blockIdx.x * kRows, blockIdx.y * kColumns);
  tile.run_bf16(stages, p.steps());
  for (int j = 0; j < 4; j += 2) {
    const Words2 left = bias[tile.column_of(j) / 4], right = bias[tile.column_of(j + 1) / 4];
    const int first = tile.column + Tile::wave_column() + 16 * j + gathered_column(lane_index());
    for (int i = 0; i < Tile::kRowBlocks; ++i) {
      *reinterpret_cast<Words4*>(p.out_at(tile.row_of(i), first)) =
          gather_columns(bias_relu(tile.d[i][j], left), bias_relu(tile.d[i][j + 1], right));
    }
  }
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call, HAWKEYE_BF16, 3);
  if (!Tile::serves(p)) return HAWKEYE_UNSUPPORTED;
  const hawkeye_tensor& bias = call->in[2];
  if (!is(bias, HAWKEYE_BF16, 1) || bias.shape[0] != p.n) return HAWKEYE_UNSUPPORTED;
  const LaunchShape shape{p.grid(kRows, kColumns), Tile::kThreads};
  return launch(matmul, shape, call, p, data<Words2>(bias));
}
