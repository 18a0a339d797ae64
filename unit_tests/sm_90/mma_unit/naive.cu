// Bottleneck: every multiply-add is an FFMA, so the tensor cores idle.
// Mechanism: none; each thread sums its 2 x 32 outputs from words of shared memory.
// Counter: the tensor pipe is active in next to no cycles.
#include <hawkeye/product/sm90/tile.h>

using namespace hawkeye;

constexpr int kRows = 128, kColumns = 128;
using Tile = WgmmaTile<kRows, kColumns>;

// The warpgroup's 64 x 128 sums. d[4j + 2h + c] is 8h rows and 8j + c columns from the thread's
// first.
__device__ void multiply(float (&d)[kColumns / 2], const Tile::Stage& stage) {
  const auto pair_at = [](const uint8_t* tile, int row, int byte) {
    return unpack_bf16(*reinterpret_cast<const uint32_t*>(tile + swizzled_offset(row, byte)));
  };
#pragma unroll 1
  for (int k = 0; k < kStepBytes; k += 4) {
#pragma unroll
    for (int i = 0; i < kColumns / 2; ++i) {
      const float2 a = pair_at(stage.a, Tile::thread_row() + i / 2 % 2 * 8, k);
      const float2 w = pair_at(stage.w, Tile::thread_column() + i / 4 * 8 + i % 2, k);
      d[i] = fmaf(a.x, w.x, fmaf(a.y, w.y, d[i]));
    }
  }
}

__global__ void __launch_bounds__(Tile::kThreads)
    matmul(Matmul p, const __grid_constant__ MatmulMaps maps) {
  __shared__ Tile::Stage stage;
  __shared__ Mbarrier full;
  if (threadIdx.x == 0) {
    full.init(1);
    fence_mbarrier_init();
  }
  Tile tile{int(blockIdx.x) * kRows, int(blockIdx.y) * kColumns};
  for (int step = 0; step < p.steps(); ++step) {
    __syncthreads();
    if (threadIdx.x == 0) load_stage(stage, full, maps, tile.row, tile.column, step);
    full.wait(step % 2);
    multiply(tile.d, stage);
  }
  tile.store(p);
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  MatmulMaps maps;
  if (!p.divides_into(kRows, kColumns) || !maps.encode(p, kRows, kColumns)) {
    return HAWKEYE_UNSUPPORTED;
  }
  return launch(matmul, {p.grid(kRows, kColumns), Tile::kThreads}, call, p, maps);
}
