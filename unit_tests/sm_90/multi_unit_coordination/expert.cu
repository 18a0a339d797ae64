// Bottleneck: too few output tiles for the SMs.
// Mechanism: the blocks of a cluster each sum a slice of K, and add the slices up by reading each
// other's shared memory, with no workspace and no second launch.
// Counter: the average SM's share of active cycles rises.
#include <hawkeye/product/sm90/tile.h>

using namespace hawkeye;

constexpr int kRows = 128, kColumns = 128, kStages = 5;
constexpr int kCluster = 4;
using Tile = WgmmaTile<kRows, kColumns>;
using Pipeline = TilePipeline<Tile, kStages>;

// A block's sums, by pair and thread. They take the place of the stages.
using Slice = float2[kColumns / 4][Tile::kThreads];

// Each block adds up, and stores, its share of the pairs.
__device__ void add_slices(const Matmul& p, int row, int column) {
  Slice& mine = dynamic_shared<Slice>();
#pragma unroll
  for (int share = 0; share < kColumns / 4; share += kCluster) {
    const int i = share + cluster_rank();
    float2 sum{};
    for (int rank = 0; rank < kCluster; ++rank) {
      const float2 part =
          *static_cast<float2*>(__cluster_map_shared_rank(&mine[i][threadIdx.x], rank));
      sum = {sum.x + part.x, sum.y + part.y};
    }
    p.store_pair(row + Tile::thread_row() + i % 2 * 8, column + Tile::thread_column() + i / 2 * 8,
                 sum.x, sum.y);
  }
}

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
    named_barrier_sync(1, Tile::kThreads);  // Both warpgroups have left the stages.
#pragma unroll
    for (int i = 0; i < kColumns / 4; ++i) {
      dynamic_shared<Slice>()[i][threadIdx.x] = {tile.d[2 * i], tile.d[2 * i + 1]};
    }
  } else if (elect_one()) {
    for (int step = first; step < first + steps; ++step, at.advance()) {
      pipeline.empty[at.stage].wait(at.phase ^ 1);
      load_stage(pipeline.stages[at.stage], pipeline.full[at.stage], maps, row, column, step);
    }
  }
  __syncwarp();
  cluster_sync();  // Every slice is written.
  if (consumer) add_slices(p, row, column);
  cluster_sync();  // No block exits while another reads its shared memory.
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
