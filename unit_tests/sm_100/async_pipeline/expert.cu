// Bottleneck: the latency of global memory.
// Mechanism: one thread has TMA fill a ring of stages ahead of the multiply; an mbarrier a stage
// counts the bytes in.
// Counter: the share of cycles with the tensor pipe active rises.
#include <hawkeye/product/sm100/tile.h>

using namespace hawkeye;

constexpr int kColumns = 128, kStages = 6;

struct Shared {
  MatmulStage<kTileRows, kColumns> stages[kStages];
  Mbarrier full[kStages], done;
  uint32_t tmem;
};

__global__ void __launch_bounds__(kTileRows)
    matmul(Matmul p, const __grid_constant__ MatmulMaps maps) {
  Shared& shared = dynamic_shared<Shared>();
  const int row = blockIdx.x * kTileRows, column = blockIdx.y * kColumns;
  if (threadIdx.x == 0) {
    for (Mbarrier& full : shared.full) full.init(1);
    shared.done.init(1);
    fence_mbarrier_init();
  }
  if (warp_index() == 0) tmem_allocate<kColumns>(shared.tmem);
  tcgen05_sync_threads();
  if (threadIdx.x == 0) {
    const auto load = [&](int step) {
      if (step >= p.steps()) return;
      load_stage(shared.stages[step % kStages], shared.full[step % kStages], maps, row, column,
                 step);
    };
    for (int step = 0; step < kStages; ++step) load(step);
    Ring<kStages> at;
    for (int step = 0; step < p.steps(); ++step, at.advance()) {
      shared.full[at.stage].wait(at.phase);
      tcgen05_fence_after_sync();
      start_multiply(shared.tmem, shared.stages[at.stage], step > 0);
      tcgen05_commit(shared.done);
      shared.done.wait(step % 2);  // The stage is free only when its MMAs are done.
      load(step + kStages);
    }
    tcgen05_fence_after_sync();
  }
  __syncwarp();
  tcgen05_sync_threads();
  store_tile<kColumns>(p, shared.tmem, row, column);
  tcgen05_sync_threads();
  if (warp_index() == 0) tmem_free<kColumns>(shared.tmem);
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  MatmulMaps maps;
  if (!p.divides_into(kTileRows, kColumns) || !maps.encode(p, kTileRows, kColumns)) {
    return HAWKEYE_UNSUPPORTED;
  }
  return launch(matmul, {p.grid(kTileRows, kColumns), kTileRows, sizeof(Shared)}, call, p, maps);
}
