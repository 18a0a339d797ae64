// Bottleneck: with a short K, writing the output.
// Mechanism: bias and ReLU are applied as the sums leave tensor memory; each warp stages its rows,
// and TMA writes them once, in whole lines.
// Counter: DRAM bytes over all launches fall.
#include <hawkeye/product/sm100/tile.h>

using namespace hawkeye;

constexpr int kColumns = 128, kStages = 2;
using Stage = MatmulStage<kTileRows, kColumns>;
using Pipeline = Tcgen05Pipeline<Stage, kStages, kColumns>;

__device__ uint32_t bias_relu(float2 sums, uint32_t bias_pair) {
  const float2 bias = unpack_bf16(bias_pair);
  return pack_bf16(fmaxf(sums.x + bias.x, 0), fmaxf(sums.y + bias.y, 0));
}

// By one warp, for 64 columns: `panel` takes the tile's 128 rows, of which the warp has 32.
__device__ void finish(uint32_t d, uint8_t* panel, const uint4* bias, const CUtensorMap& out,
                       int row, int column) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    float sums[32];
    tmem_load(sums, d + 32 * half);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float* v = sums + 8 * i;
      const uint4 b = __ldg(bias + column / 8 + 4 * half + i);
      *reinterpret_cast<uint4*>(panel + swizzled_offset(tmem_lane(), 64 * half + 16 * i)) = {
          bias_relu({v[0], v[1]}, b.x), bias_relu({v[2], v[3]}, b.y), bias_relu({v[4], v[5]}, b.z),
          bias_relu({v[6], v[7]}, b.w)};
    }
  }
  fence_proxy_async();  // Every writer, before they meet: TMA reads through another proxy.
  __syncwarp();
  if (lane_index() == 0) {
    tma_store(out, {column, row + tmem_lane()}, shared_address(panel) + 128 * tmem_lane());
    tma_store_commit();
  }
  __syncwarp();
}

__global__ void __launch_bounds__(Pipeline::kThreads)
    matmul(Matmul p, const __grid_constant__ MatmulMaps maps, const uint4* bias,
           const __grid_constant__ CUtensorMap out) {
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
    // Every MMA is done, so the stages are free to hold the output.
    for (int i = 0; i < kColumns / 64; ++i) {
      finish(pipeline.tmem + 64 * i, pipeline.stages[i].a, bias, out, row, column + 64 * i);
    }
    if (lane_index() == 0) tma_store_wait_read();  // Shared memory must outlive the copies.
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
  CUtensorMap out;
  if (!encode_tensor_map<2>(out, {p.out, 2, {p.n, p.m}, {64, 32}})) return HAWKEYE_UNSUPPORTED;
  return launch(matmul, shape, call, p, maps, data<uint4>(bias), out);
}
