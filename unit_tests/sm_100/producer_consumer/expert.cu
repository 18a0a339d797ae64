// Bottleneck: the tensor cores drain at every step.
// Mechanism: one warp copies and another multiplies. A commit hands each stage back to the first,
// so the second only waits for data, and the next MMAs are already queued.
// Counter: the share of cycles with the tensor pipe active rises.
#include <hawkeye/product/sm100/tile.h>

using namespace hawkeye;

constexpr int kColumns = 128, kStages = 6;

struct Shared {
  MatmulStage<kTileRows, kColumns> stages[kStages];
  Mbarrier full[kStages], empty[kStages], done;
  uint32_t tmem;
};

__global__ void __launch_bounds__(kTileRows)
    matmul(Matmul p, const __grid_constant__ MatmulMaps maps) {
  Shared& shared = dynamic_shared<Shared>();
  const int row = blockIdx.x * kTileRows, column = blockIdx.y * kColumns;
  if (threadIdx.x == 0) {
    for (Mbarrier& full : shared.full) full.init(1);
    for (Mbarrier& empty : shared.empty) empty.init(1);
    shared.done.init(1);
    fence_mbarrier_init();
  }
  if (warp_index() == 0) tmem_allocate<kColumns>(shared.tmem);
  tcgen05_sync_threads();
  const auto load = [&](int step) {
    const auto at = Ring<kStages>::after(step);
    shared.empty[at.stage].wait(at.phase ^ 1);
    load_stage(shared.stages[at.stage], shared.full[at.stage], maps, row, column, step);
  };
  const auto multiply = [&](int step) {
    const auto at = Ring<kStages>::after(step);
    shared.full[at.stage].wait(at.phase);
    tcgen05_fence_after_sync();
    start_multiply(shared.tmem, shared.stages[at.stage], step > 0);
    tcgen05_commit(shared.empty[at.stage]);
  };
  const int warp = warp_index();
  if (warp == 0 && elect_one()) {
    for (int step = 0; step < p.steps(); ++step) load(step);
  } else if (warp == 1 && elect_one()) {
    for (int step = 0; step < p.steps(); ++step) multiply(step);
    tcgen05_commit(shared.done);
  }
  __syncwarp();
  shared.done.wait(0);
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
