// Bottleneck: the product is stored in scraps of 16 bytes, then read and written again for the bias
// and the ReLU.
// Counter: DRAM moves the output three times.
#include <hawkeye/product/sm90/tile.h>

using namespace hawkeye;

constexpr int kRows = 128, kColumns = 128, kStages = 2;
using Tile = WgmmaTile<kRows, kColumns>;
using Pipeline = TilePipeline<Tile, kStages>;

struct Shared {
  Pipeline pipeline;
};

__device__ uint32_t bias_relu(float2 sums, uint32_t bias_pair) {
  const float2 bias = unpack_bf16(bias_pair);
  return pack_bf16(fmaxf(sums.x + bias.x, 0), fmaxf(sums.y + bias.y, 0));
}

__global__ void finish(uint4* out, const uint4* bias, int row_packs) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const uint4 v = out[i], b = bias[i % row_packs];
  out[i] = {bias_relu(unpack_bf16(v.x), b.x), bias_relu(unpack_bf16(v.y), b.y),
            bias_relu(unpack_bf16(v.z), b.z), bias_relu(unpack_bf16(v.w), b.w)};
}

__global__ void __launch_bounds__(Pipeline::kThreads, 2)
    matmul(Matmul p, const __grid_constant__ MatmulMaps maps) {
  Shared& shared = dynamic_shared<Shared>();
  shared.pipeline.init();
  const int row = blockIdx.x * kRows, column = blockIdx.y * kColumns;
  Pipeline::Position at;
  if (Pipeline::is_consumer()) {
    Tile tile{row, column};
    shared.pipeline.consume(at, tile, p.steps());
    tile.store(p);
  } else if (elect_one()) {
    shared.pipeline.produce(at, maps, row, column, p.steps());
  }
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call, HAWKEYE_BF16, 3);
  MatmulMaps maps;
  if (!p.divides_into(kRows, kColumns) || !maps.encode(p, kRows, kColumns)) {
    return HAWKEYE_UNSUPPORTED;
  }
  const hawkeye_tensor& bias = call->in[2];
  if (!is(bias, HAWKEYE_BF16, 1) || bias.shape[0] != p.n) return HAWKEYE_UNSUPPORTED;
  const LaunchShape shape{p.grid(kRows, kColumns), Pipeline::kThreads, sizeof(Shared)};
  if (const int error = launch(matmul, shape, call, p, maps)) return error;
  return launch(finish, {unsigned(int64_t{p.m} * p.n / 8 / 256), 256}, call,
                reinterpret_cast<uint4*>(p.out), data<uint4>(bias), p.n / 8);
}
