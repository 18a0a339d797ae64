// Bottleneck: L2 bandwidth.
// Mechanism: the blocks of a cluster need the same tile of w. Each reads a slice of it, and TMA
// multicasts the slice to all of them.
// Counter: bytes delivered by multicast rise from none.
#include <hawkeye/blocks/wgmma_tile.h>

using namespace hawkeye;

constexpr int kRows = 64, kColumns = 256, kStages = 5;
constexpr int kCluster = 2;  // Blocks with consecutive rows of tiles.
constexpr int kSlice = kColumns / kCluster;
using Tile = WgmmaTile<kRows, kColumns>;
constexpr int kThreads = Tile::kThreads + 32;

struct Shared {
  Tile::Stage stages[kStages];
  Mbarrier full[kStages];
  Mbarrier empty[kStages];  // Counts the whole cluster's warps: a copy writes to every block.
};

__global__ void __launch_bounds__(kThreads)
    matmul(Matmul p, const __grid_constant__ MatmulMaps maps) {
  Shared& shared = dynamic_shared<Shared>();
  if (threadIdx.x < kStages) {
    shared.full[threadIdx.x].init(1);
    shared.empty[threadIdx.x].init(kCluster * Tile::kThreads / 32);
    fence_mbarrier_init();
  }
  cluster_sync();  // No block signals another's barriers before they exist.
  const int row = blockIdx.x * kRows, column = blockIdx.y * kColumns;
  Ring<kStages> at;
  if (warp_index() < Tile::kThreads / 32) {
    Tile tile{row, column};
    for (int step = 0; step < p.steps(); ++step, at.advance()) {
      shared.full[at.stage].wait(at.phase);
      tile.start_multiply(shared.stages[at.stage]);
      wgmma_wait<1>();
      if (step > 0 && lane_index() < kCluster) {
        shared.empty[(step - 1) % kStages].arrive_at(lane_index());
      }
    }
    tile.finish_multiply();
    tile.store(p);
  } else if (elect_one()) {
    for (int step = 0; step < p.steps(); ++step, at.advance()) {
      Tile::Stage& stage = shared.stages[at.stage];
      Mbarrier& full = shared.full[at.stage];
      shared.empty[at.stage].wait(at.phase ^ 1);
      full.arrive_expect_tx(sizeof(stage));  // The other blocks' slices count too.
      tma_load(shared_address(stage.a), maps.a, {step * kStepBytes, row}, full);
      const int first = cluster_rank() * kSlice;
      tma_load_multicast(shared_address(stage.w + first * kStepBytes), maps.w,
                         {step * kStepBytes, column + first}, full, (1 << kCluster) - 1);
    }
  }
  __syncwarp();
  cluster_sync();  // No block exits while another may still signal it.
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
