// Bottleneck: the output has few tiles, so a few SMs walk all of a long K while the rest idle.
// Counter: the average SM is active in few cycles.
#include <hawkeye/product/sm90/tile.h>

using namespace hawkeye;

constexpr int kRows = 128, kColumns = 128, kStages = 5;
constexpr int kCluster = 1;
using Tile = WgmmaTile<kRows, kColumns>;
using Pipeline = TilePipeline<Tile, kStages>;

__global__ void __launch_bounds__(Pipeline::kThreads)
    matmul(Matmul p, const __grid_constant__ MatmulMaps maps) {
  Pipeline& pipeline = dynamic_shared<Pipeline>();
  pipeline.init();
  const int row = blockIdx.x / kCluster * kRows, column = blockIdx.y * kColumns;
  const int steps = p.steps() / kCluster, first = blockIdx.x % kCluster * steps;
  const bool consumer = Pipeline::is_consumer();
  Pipeline::Position at;
  if (consumer) {
    Tile tile{row, column};
    pipeline.consume(at, tile, steps);
    tile.store(p);
  } else if (elect_one()) {
    for (int step = first; step < first + steps; ++step, at.advance()) {
      pipeline.empty[at.stage].wait(at.phase ^ 1);
      load_stage(pipeline.stages[at.stage], pipeline.full[at.stage], maps, row, column, step);
    }
  }
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  MatmulMaps maps;
  if (!p.divides_into(kRows, kColumns) || p.steps() % kCluster != 0 ||
      !maps.encode(p, kRows, kColumns)) {
    return HAWKEYE_UNSUPPORTED;
  }
  dim3 grid = p.grid(kRows, kColumns);
  grid.x *= kCluster;
  return launch(matmul, {grid, Pipeline::kThreads, sizeof(Pipeline), kCluster}, call, p, maps);
}
