// Bottleneck: arithmetic. FFMA does 32 multiply-adds an instruction.
// Mechanism: one thread's tcgen05.mma multiplies 128 x 16 by 64 x 16, into tensor memory.
// Counter: the share of cycles with the tensor pipe active rises.
#include <hawkeye/product/sm100/tile.h>

using namespace hawkeye;

constexpr int kColumns = 64;

struct Shared {
  MatmulStage<kTileRows, kColumns> stage;
  Mbarrier full;
  Mbarrier done;
  uint32_t tmem;
};

__global__ void __launch_bounds__(kTileRows)
    matmul(Matmul p, const __grid_constant__ MatmulMaps maps) {
  Shared& shared = dynamic_shared<Shared>();
  const int row = blockIdx.x * kTileRows, column = blockIdx.y * kColumns;
  if (threadIdx.x == 0) {
    shared.full.init(1);
    shared.done.init(1);
    fence_mbarrier_init();
  }
  if (warp_index() == 0) tmem_allocate<kColumns>(shared.tmem);
  tcgen05_sync_threads();
  const uint32_t d = shared.tmem;
  if (threadIdx.x == 0) {
    const uint32_t a = shared_address(shared.stage.a), w = shared_address(shared.stage.w);
    for (int step = 0; step < p.steps(); ++step) {
      load_stage(shared.stage, shared.full, maps, row, column, step);
      shared.full.wait(step % 2);
      tcgen05_fence_after_sync();
      // The first MMA overwrites the sums: tensor memory starts undefined.
      for (int k = 0; k < kStepBytes; k += 32) {
        tcgen05_mma_bf16(d, tcgen05_k_major(a + k), tcgen05_k_major(w + k),
                         instruction_bf16(kTileRows, kColumns), step > 0 || k > 0);
      }
      tcgen05_commit(shared.done);
      shared.done.wait(step % 2);
    }
    tcgen05_fence_after_sync();
  }
  __syncwarp();
  tcgen05_sync_threads();
  store_tile<kColumns>(p, d, row, column);
  tcgen05_sync_threads();
  if (warp_index() == 0) tmem_free<kColumns>(d);
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  MatmulMaps maps;
  if (!p.divides_into(kTileRows, kColumns) || !maps.encode(p, kTileRows, kColumns)) {
    return HAWKEYE_UNSUPPORTED;
  }
  return launch(matmul, {p.grid(kTileRows, kColumns), kTileRows, sizeof(Shared)}, call, p, maps);
}
