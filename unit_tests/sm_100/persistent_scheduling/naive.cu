// Bottleneck: blocks take tiles row by row, so each row of tiles streams all of w, which is larger
// than L2, from DRAM again. Each block also fills and drains its pipeline alone.
// Counter: DRAM reads are several times the size of the inputs.
#include <hawkeye/product/sm100/tile.h>

using namespace hawkeye;

constexpr int kColumns = 256, kStages = 4, kAccumulators = 1;
using Stage = MatmulStage<kTileRows, kColumns>;
using Pipeline = Tcgen05Pipeline<Stage, kStages, kAccumulators * kColumns, 1, kAccumulators>;

struct Shared {
  Pipeline pipeline;
};

__global__ void __launch_bounds__(Pipeline::kThreads, 1)
    matmul(Matmul p, const __grid_constant__ MatmulMaps maps) {
  Shared& shared = dynamic_shared<Shared>();
  Pipeline& pipeline = shared.pipeline;
  const Role role = pipeline.begin();
  Pipeline::Position at;
  const auto work = [&](int row, int column, Pipeline::Slot slot) {
    const uint32_t d = pipeline.tmem + slot.stage * kColumns;
    if (role == Role::kLoad) {
      pipeline.load(at, p.steps(), maps, row, column);
    } else if (role == Role::kMultiply) {
      pipeline.multiply(at, slot, p.steps(), [&](const Stage& stage, bool accumulate) {
        start_multiply(d, stage, accumulate);
      });
    } else {
      pipeline.wait_for_sums(slot);
      store_tile<kColumns>(p, d, row, column);
      pipeline.release_sums(slot);
    }
  };
  const int columns = p.n / kColumns;
  if (role != Role::kIdle) {
    work(blockIdx.x / columns * kTileRows, blockIdx.x % columns * kColumns, {});
  }
  pipeline.end();
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  MatmulMaps maps;
  if (!p.divides_into(kTileRows, kColumns) || !maps.encode(p, kTileRows, kColumns)) {
    return HAWKEYE_UNSUPPORTED;
  }
  const unsigned tiles = p.m / kTileRows * (p.n / kColumns);
  return launch(matmul, {tiles, Pipeline::kThreads, sizeof(Shared)}, call, p, maps);
}
