// Bottleneck: L2 and shared-memory bandwidth. Neighbouring blocks each load and read the same tile
// of w for themselves.
// Counter: a step brings 48 KB to each SM.
#include <hawkeye/product/sm100/tile.h>

using namespace hawkeye;

constexpr int kColumns = 256, kBlocks = 1, kStages = 4;
using Stage = MatmulStage<kTileRows, kColumns / kBlocks>;
using Pipeline = Tcgen05Pipeline<Stage, kStages, kColumns, kBlocks>;

__global__ void __launch_bounds__(Pipeline::kThreads)
    matmul(Matmul p, const __grid_constant__ MatmulMaps maps) {
  Pipeline& pipeline = dynamic_shared<Pipeline>();
  const Role role = pipeline.begin();
  const int row = blockIdx.x * kTileRows, column = blockIdx.y * kColumns;
  Pipeline::Position at;
  if (role == Role::kLoad) {
    pipeline.load(at, p.steps(), maps, row, column);
  } else if (role == Role::kMultiply) {
    pipeline.multiply(at, {}, p.steps(), [&](const Stage& stage, bool accumulate) {
      start_multiply<kBlocks>(pipeline.tmem, stage, accumulate);
    });
  } else if (role == Role::kEpilogue) {
    pipeline.wait_for_sums({});
    store_tile<kColumns>(p, pipeline.tmem, row, column);
  }
  pipeline.end();
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  MatmulMaps maps;
  if (!p.divides_into(kBlocks * kTileRows, kColumns) ||
      !maps.encode(p, kTileRows, kColumns / kBlocks)) {
    return HAWKEYE_UNSUPPORTED;
  }
  return launch(matmul,
                {p.grid(kTileRows, kColumns), Pipeline::kThreads, sizeof(Pipeline), kBlocks}, call,
                p, maps);
}
