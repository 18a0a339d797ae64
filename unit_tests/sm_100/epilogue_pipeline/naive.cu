// Bottleneck: the product is stored in scraps of 16 bytes, then read and written again for the bias
// and the ReLU.
// Counter: DRAM moves the output three times.
#include <hawkeye/product/sm100/tile.h>

using namespace hawkeye;

constexpr int kColumns = 128, kStages = 2;
using Stage = MatmulStage<kTileRows, kColumns>;
using Pipeline = Tcgen05Pipeline<Stage, kStages, kColumns>;

__device__ uint32_t bias_relu(float2 sums, uint32_t bias_pair) {
  const float2 bias = unpack_bf16(bias_pair);
  return pack_bf16(fmaxf(sums.x + bias.x, 0), fmaxf(sums.y + bias.y, 0));
}

__global__ void finish(uint4* out, const uint4* bias, int chunks_across) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const uint4 v = out[i], b = bias[i % chunks_across];
  out[i] = {bias_relu(unpack_bf16(v.x), b.x), bias_relu(unpack_bf16(v.y), b.y),
            bias_relu(unpack_bf16(v.z), b.z), bias_relu(unpack_bf16(v.w), b.w)};
}

__global__ void __launch_bounds__(Pipeline::kThreads)
    matmul(Matmul p, const __grid_constant__ MatmulMaps maps) {
  Pipeline& pipeline = dynamic_shared<Pipeline>();
  const Role role = pipeline.begin();
  const int row = blockIdx.x * kTileRows, column = blockIdx.y * kColumns;
  Pipeline::Position at;
  if (role == Role::kLoad) {
    pipeline.load(at, p.steps(), maps, row, column);
  } else if (role == Role::kMultiply) {
    pipeline.multiply(at, {}, p.steps(), [&](const Stage& stage, bool accumulate) {
      start_multiply(pipeline.tmem, stage, accumulate);
    });
  } else if (role == Role::kEpilogue) {
    pipeline.wait_for_sums({});
    store_tile<kColumns>(p, pipeline.tmem, row, column);
  }
  pipeline.end();
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call, HAWKEYE_BF16, 3);
  MatmulMaps maps;
  if (!p.divides_into(kTileRows, kColumns) || !maps.encode(p, kTileRows, kColumns)) {
    return HAWKEYE_UNSUPPORTED;
  }
  const hawkeye_tensor& bias = call->in[2];
  if (!is(bias, HAWKEYE_BF16, 1) || bias.shape[0] != p.n) return HAWKEYE_UNSUPPORTED;
  const LaunchShape shape{p.grid(kTileRows, kColumns), Pipeline::kThreads, sizeof(Pipeline)};
  if (const int error = launch(matmul, shape, call, p, maps)) return error;
  return launch(finish, {unsigned(int64_t{p.m} * p.n / 8 / 256), 256}, call,
                reinterpret_cast<uint4*>(p.out), data<uint4>(bias), p.n / 8);
}
