// Bottleneck: the latency of global memory.
// Mechanism: one thread has TMA fill a ring of stages ahead of the multiply; an mbarrier a stage
// counts the bytes in.
// Counter: the share of cycles with the tensor pipe active rises.
#include <hawkeye/product/sm90/tile.h>

using namespace hawkeye;

constexpr int kSide = 128;
using Tile = WgmmaTile<kSide, kSide>;

constexpr int kStages = 4;

struct Shared {
  Tile::Stage stages[kStages];
  Mbarrier full[kStages];
};

__global__ void __launch_bounds__(Tile::kThreads)
    matmul(Matmul p, const __grid_constant__ MatmulMaps maps) {
  Shared& shared = dynamic_shared<Shared>();
  Tile tile{int(blockIdx.x) * kSide, int(blockIdx.y) * kSide};
  // A phase of `full` ends when thread 0 has arrived and the stage's bytes have landed.
  const auto start_copy = [&](int step) {
    if (threadIdx.x != 0 || step >= p.steps()) return;
    Tile::Stage& stage = shared.stages[step % kStages];
    Mbarrier& full = shared.full[step % kStages];
    full.arrive_expect_tx(sizeof(stage));
    tma_load(shared_address(stage.a), maps.a, {step * kStepBytes, tile.row}, full);
    tma_load(shared_address(stage.w), maps.w, {step * kStepBytes, tile.column}, full);
  };
  if (threadIdx.x < kStages) {
    shared.full[threadIdx.x].init(1);
    fence_mbarrier_init();
  }
  __syncthreads();
  for (int step = 0; step < kStages; ++step) start_copy(step);
  for (int step = 0; step < p.steps(); ++step) {
    shared.full[step % kStages].wait(step / kStages % 2);
    tile.start_multiply(shared.stages[step % kStages]);
    tile.finish_multiply();
    __syncthreads();  // Both warpgroups have left the stage.
    start_copy(step + kStages);
  }
  tile.store(p);
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  if (!p.divides_into(kSide, kSide)) return HAWKEYE_UNSUPPORTED;
  MatmulMaps maps;
  if (!maps.encode(p, kSide, kSide)) return HAWKEYE_UNSUPPORTED;
  return launch(matmul, {p.grid(kSide, kSide), Tile::kThreads, sizeof(Shared)}, call, p, maps);
}
