// Bottleneck: with a short K, writing the output.
// Mechanism: bias and ReLU are applied in registers, and the tile leaves once, through shared
// memory, in whole lines.
// Counter: DRAM bytes over all launches fall.
#include <hawkeye/product/sm80/tile.h>

using namespace hawkeye;

constexpr int kRows = 128, kColumns = 128, kStages = 3;
using Tile = MmaTile<kRows, kColumns>;
using Stages = Tile::Stage[kStages];

__device__ uint32_t bias_relu(float2 sums, uint32_t bias_pair) {
  const float2 bias = unpack_bf16(bias_pair);
  return pack_bf16(fmaxf(sums.x + bias.x, 0), fmaxf(sums.y + bias.y, 0));
}

__global__ void __launch_bounds__(Tile::kThreads, 2) matmul(Matmul p, const uint32_t* bias) {
  Tile tile{int(blockIdx.x) * kRows, int(blockIdx.y) * kColumns};
  tile.accumulate(dynamic_shared<Stages>(), p, 0, p.steps());

  // The stages are free now. 16 bytes of padding put each of a fragment's 8 rows in its own banks.
  using Staged = uint32_t[kRows][kColumns / 2 + 4];
  static_assert(sizeof(Staged) <= sizeof(Stages));
  Staged& staged = dynamic_shared<Staged>();
  tile.for_each_pair([&](int row, int column, float left, float right) {
    staged[row][column / 2] = bias_relu({left, right}, __ldg(bias + (tile.column + column) / 2));
  });
  __syncthreads();
  for (int i = 0; i < kRows * kColumns; i += 8 * Tile::kThreads) {
    const int row = (i + 8 * threadIdx.x) / kColumns, column = 8 * threadIdx.x % kColumns;
    *reinterpret_cast<uint4*>(p.out_at(tile.row + row, tile.column + column)) =
        *reinterpret_cast<uint4*>(&staged[row][column / 2]);
  }
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call, HAWKEYE_BF16, 3);
  if (!p.divides_into(kRows, kColumns)) return HAWKEYE_UNSUPPORTED;
  const hawkeye_tensor& bias = call->in[2];
  if (!is(bias, HAWKEYE_BF16, 1) || bias.shape[0] != p.n) return HAWKEYE_UNSUPPORTED;
  const LaunchShape shape{p.grid(kRows, kColumns), Tile::kThreads, sizeof(Stages)};
  return launch(matmul, shape, call, p, data<uint32_t>(bias));
}
