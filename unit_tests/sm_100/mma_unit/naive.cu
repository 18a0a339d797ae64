// Bottleneck: every multiply-add is an FFMA, so the tensor cores idle.
// Mechanism: none; each thread sums one row of the tile from words of shared memory.
// Counter: the tensor pipe is active in next to no cycles.
#include <hawkeye/product/sm100/tile.h>

using namespace hawkeye;

constexpr int kColumns = 64;

struct Shared {
  MatmulStage<kTileRows, kColumns> stage;
  Mbarrier full;
};

__global__ void __launch_bounds__(kTileRows)
    matmul(Matmul p, const __grid_constant__ MatmulMaps maps) {
  Shared& shared = dynamic_shared<Shared>();
  const int row = blockIdx.x * kTileRows, column = blockIdx.y * kColumns;
  if (threadIdx.x == 0) {
    shared.full.init(1);
    fence_mbarrier_init();
  }
  const auto pair_at = [](const uint8_t* tile, int tile_row, int byte) {
    return unpack_bf16(*reinterpret_cast<const uint32_t*>(tile + swizzled_offset(tile_row, byte)));
  };
  float sums[kColumns] = {};
  for (int step = 0; step < p.steps(); ++step) {
    __syncthreads();
    if (threadIdx.x == 0) load_stage(shared.stage, shared.full, maps, row, column, step);
    shared.full.wait(step % 2);
#pragma unroll 1
    for (int k = 0; k < kStepBytes; k += 4) {
      const float2 a = pair_at(shared.stage.a, threadIdx.x, k);
#pragma unroll
      for (int i = 0; i < kColumns; ++i) {
        const float2 w = pair_at(shared.stage.w, i, k);
        sums[i] = fmaf(a.x, w.x, fmaf(a.y, w.y, sums[i]));
      }
    }
  }
#pragma unroll
  for (int i = 0; i < kColumns; i += 2) {
    p.store_pair(row + threadIdx.x, column + i, sums[i], sums[i + 1]);
  }
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  MatmulMaps maps;
  if (!p.divides_into(kTileRows, kColumns) || !maps.encode(p, kTileRows, kColumns)) {
    return HAWKEYE_UNSUPPORTED;
  }
  return launch(matmul, {p.grid(kTileRows, kColumns), kTileRows, sizeof(Shared)}, call, p, maps);
}
