// Bottleneck: L2 bandwidth. Neighbouring blocks each read the same tile of w for themselves.
// Counter: no byte reaches an SM by multicast.
#include <hawkeye/blocks/wgmma_tile.h>

using namespace hawkeye;

constexpr int kRows = 64, kColumns = 256, kStages = 5;
constexpr int kCluster = 1;
constexpr int kSlice = kColumns / kCluster;
using Tile = WgmmaTile<kRows, kColumns>;
constexpr int kThreads = Tile::kThreads + 32;

struct Shared {
  Tile::Stage stages[kStages];
  Mbarrier full[kStages];
  Mbarrier empty[kStages];
};

__global__ void __launch_bounds__(kThreads)
    matmul(Matmul p, const __grid_constant__ MatmulMaps maps) {
  Shared& shared = dynamic_shared<Shared>();
  if (threadIdx.x < kStages) {
    shared.full[threadIdx.x].init(1);
    shared.empty[threadIdx.x].init(kCluster * Tile::kThreads / 32);
    fence_mbarrier_init();
  }
  __syncthreads();
  const int row = blockIdx.x * kRows, column = blockIdx.y * kColumns;
  Ring<kStages> at;
  if (warp_index() < Tile::kThreads / 32) {
    Tile tile{row, column};
    for (int step = 0; step < p.steps(); ++step, at.advance()) {
      shared.full[at.stage].wait(at.phase);
      tile.start_multiply(shared.stages[at.stage]);
      wgmma_wait<1>();
      if (step > 0 && lane_index() < kCluster) {
        shared.empty[(step - 1) % kStages].arrive();
      }
    }
    tile.finish_multiply();
    tile.store(p);
  } else if (elect_one()) {
    for (int step = 0; step < p.steps(); ++step, at.advance()) {
      Tile::Stage& stage = shared.stages[at.stage];
      Mbarrier& full = shared.full[at.stage];
      shared.empty[at.stage].wait(at.phase ^ 1);
      full.arrive_expect_tx(sizeof(stage));
      tma_load(shared_address(stage.a), maps.a, {step * kStepBytes, row}, full);
      tma_load(shared_address(stage.w), maps.w, {step * kStepBytes, column}, full);
    }
  }
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  MatmulMaps maps;
  if (!p.divides_into(kCluster * kRows, kColumns) || !maps.encode(p, kRows, kSlice)) {
    return HAWKEYE_UNSUPPORTED;
  }
  return launch(matmul, {p.grid(kRows, kColumns), kThreads, sizeof(Shared), kCluster}, call, p,
                maps);
}
