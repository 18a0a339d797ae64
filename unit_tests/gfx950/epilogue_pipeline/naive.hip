// Bottleneck: the product is stored in scraps of 8 bytes, then read and written again for the bias
// and the ReLU.
// Counter: the output leaves L2 twice.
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

__global__ void finish(Words2* out, const Words2* bias, int chunks_across) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  out[i] = bias_relu(unpack(out[i]), bias[i % chunks_across]);
}

__global__ void __launch_bounds__(Tile::kThreads) matmul(Matmul p) {
  __shared__ Tile::Stage stages[2];
  Tile tile(p, blockIdx.x * kRows, blockIdx.y * kColumns);
  tile.run_bf16(stages, p.steps());
  tile.for_each([&](Floats4 d, int i, int j) {
    *reinterpret_cast<Words2*>(p.out_at(tile.row_of(i), tile.column_of(j))) = pack_bf16(d);
  });
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call, HAWKEYE_BF16, 3);
  if (!Tile::serves(p)) return HAWKEYE_UNSUPPORTED;
  const hawkeye_tensor& bias = call->in[2];
  if (!is(bias, HAWKEYE_BF16, 1) || bias.shape[0] != p.n) return HAWKEYE_UNSUPPORTED;
  const LaunchShape shape{p.grid(kRows, kColumns), Tile::kThreads};
  if (const int error = launch(matmul, shape, call, p)) return error;
  return launch(finish, {unsigned(int64_t{p.m} * p.n / 4 / 256), 256}, call,
                reinterpret_cast<Words2*>(p.out), data<Words2>(bias), p.n / 4);
}
