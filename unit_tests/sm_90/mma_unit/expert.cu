// Bottleneck: arithmetic. FFMA does 32 multiply-adds an instruction.
// Mechanism: wgmma multiplies 64 x 16 by 128 x 16 straight from shared memory, for a warpgroup.
// Counter: the share of cycles with the tensor pipe active rises.
#include <hawkeye/product/sm90/tile.h>

using namespace hawkeye;

constexpr int kRows = 128, kColumns = 128;
using Tile = WgmmaTile<kRows, kColumns>;

// The warpgroup's 64 x 128 sums. d[4j + 2h + c] is 8h rows and 8j + c columns from the thread's
// first.
__device__ void multiply(float (&d)[kColumns / 2], const Tile::Stage& stage) {
  const uint32_t a = shared_address(stage.a) + warpgroup_index() * 64 * kStepBytes;
  const uint32_t w = shared_address(stage.w);
  fence_registers(d);
  wgmma_fence();
  // The descriptors take unswizzled addresses; the unit applies the swizzle that TMA wrote.
#pragma unroll
  for (int k = 0; k < kStepBytes; k += 32) {
    wgmma_bf16(d, descriptor_k_major(a + k), descriptor_k_major(w + k));
  }
  wgmma_commit();
  wgmma_wait<0>();
  fence_registers(d);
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
