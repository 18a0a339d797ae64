// Bottleneck: too few output tiles for the SMs.
// Mechanism: Ampere has no clusters, so blocks cooperate through L2. Each sums a slice of K into
// the workspace, and a second kernel adds the slices in a fixed order. Counter: the average SM's
// share of active cycles rises.
#include <hawkeye/product/sm80/tile.h>

using namespace hawkeye;

constexpr int kRows = 128, kColumns = 128, kStages = 3;
using Tile = MmaTile<kRows, kColumns>;
using Stages = Tile::Stage[kStages];

// `slices` is [gridDim.z, M, N] in FP32: rounding each slice to BF16 would add up.
__global__ void __launch_bounds__(Tile::kThreads) matmul(Matmul p, float2* slices) {
  Tile tile{int(blockIdx.x) * kRows, int(blockIdx.y) * kColumns};
  const int first = p.steps() * blockIdx.z / gridDim.z;
  const int end = p.steps() * (blockIdx.z + 1) / gridDim.z;
  tile.accumulate(dynamic_shared<Stages>(), p, first, end);
  tile.for_each_pair([&](int row, int column, float left, float right) {
    const size_t slice_row = size_t{blockIdx.z} * p.m + tile.row + row;
    slices[(slice_row * p.n + tile.column + column) / 2] = {left, right};
  });
}

__global__ void add_slices(const float2* slices, int count, uint32_t* out) {
  const size_t pairs = size_t{gridDim.x} * blockDim.x;
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  float2 sum{};
#pragma unroll 8
  for (int slice = 0; slice < count; ++slice) {
    const float2 part = slices[slice * pairs + i];
    sum = {sum.x + part.x, sum.y + part.y};
  }
  out[i] = pack_bf16(sum.x, sum.y);
}

// As many as give each SM one block.
int slice_count(const Matmul& p) {
  return max(1, min(p.steps(), sm_count() / (p.m / kRows * (p.n / kColumns))));
}

size_t hawkeye_workspace(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  return p.divides_into(kRows, kColumns) ? sizeof(float) * slice_count(p) * p.m * p.n : 0;
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  if (!p.divides_into(kRows, kColumns)) return HAWKEYE_UNSUPPORTED;
  LaunchShape shape{p.grid(kRows, kColumns), Tile::kThreads, sizeof(Stages)};
  shape.grid.z = slice_count(p);
  auto* slices = static_cast<float2*>(call->workspace);
  if (const int error = launch(matmul, shape, call, p, slices)) return error;
  return launch(add_slices, {unsigned(int64_t{p.m} * p.n / 2 / 256), 256}, call, slices,
                shape.grid.z, reinterpret_cast<uint32_t*>(p.out));
}
