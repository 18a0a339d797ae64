// Bottleneck: the tensor cores drain at every block-wide barrier.
// Mechanism: a producer warpgroup issues the copies and gives its registers away; consumers hand
// stages back through mbarriers, with the next wgmmas already queued.
// Counter: the share of cycles with the tensor pipe active rises.
#include <hawkeye/blocks/wgmma_tile.h>

using namespace hawkeye;

constexpr int kRows = 128, kColumns = 256, kStages = 4;
using Tile = WgmmaTile<kRows, kColumns>;
constexpr int kThreads = Tile::kThreads + kWarpgroupThreads;

struct Shared {
  Tile::Stage stages[kStages];
  Mbarrier full[kStages];   // Completed by the copy's bytes.
  Mbarrier empty[kStages];  // Completed by one arrival from each consumer warp.
};

__global__ void __launch_bounds__(kThreads, 1)
    matmul(Matmul p, const __grid_constant__ MatmulMaps maps) {
  Shared& shared = dynamic_shared<Shared>();
  if (threadIdx.x < kStages) {
    shared.full[threadIdx.x].init(1);
    shared.empty[threadIdx.x].init(Tile::kThreads / 32);
    fence_mbarrier_init();
  }
  __syncthreads();
  const int row = blockIdx.x * kRows, column = blockIdx.y * kColumns;
  const auto start_copy = [&](int step) {
    load_stage(shared.stages[step % kStages], shared.full[step % kStages], maps, row, column, step);
  };
  Ring<kStages> at;
  if (warpgroup_index() == Tile::kThreads / kWarpgroupThreads) {
    setmaxnreg_decrease<32>();
    if (threadIdx.x != Tile::kThreads) return;
    for (int step = 0; step < p.steps(); ++step, at.advance()) {
      shared.empty[at.stage].wait(at.phase ^ 1);  // Passes at once on the first lap.
      start_copy(step);
    }
  } else {
    setmaxnreg_increase<kRows == 128 ? 232 : 160>();
    Tile tile{row, column};
    for (int step = 0; step < p.steps(); ++step, at.advance()) {
      shared.full[at.stage].wait(at.phase);
      tile.start_multiply(shared.stages[at.stage]);
      wgmma_wait<1>();  // This step runs on; the one before has finished with its stage.
      if (step > 0 && lane_index() == 0) shared.empty[(step - 1) % kStages].arrive();
    }
    tile.finish_multiply();
    tile.store(p);
  }
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  MatmulMaps maps;
  if (!p.divides_into(kRows, kColumns) || !maps.encode(p, kRows, kColumns)) {
    return HAWKEYE_UNSUPPORTED;
  }
  return launch(matmul, {p.grid(kRows, kColumns), kThreads, sizeof(Shared)}, call, p, maps);
}
