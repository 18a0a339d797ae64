// Bottleneck: L2 and shared-memory bandwidth.
// Mechanism: two blocks form a pair, and one MMA of 256 rows runs on both SMs. Each block loads its
// own rows of a and half of w, and the tensor cores share the halves.
// Counter: the bytes that reach the SMs fall by a third.
#include <hawkeye/product/sm100/tile.h>
#include <hawkeye/sm100/tma_pair.h>

using namespace hawkeye;

constexpr int kColumns = 256, kBlocks = 2, kStages = 6;
using Stage = MatmulStage<kTileRows, kColumns / kBlocks>;
using Pipeline = Tcgen05Pipeline<Stage, kStages, kColumns, kBlocks>;

__global__ void __launch_bounds__(Pipeline::kThreads)
    matmul(Matmul p, const __grid_constant__ MatmulMaps maps) {
  Pipeline& pipeline = dynamic_shared<Pipeline>();
  const Role role = pipeline.begin();
  const int row = blockIdx.x * kTileRows, column = blockIdx.y * kColumns;
  Pipeline::Position at;
  if (role == Role::kLoad) {
    const int w_row = column + cluster_rank() * (kColumns / 2);
    pipeline.load(at, p.steps(), [&](Stage& stage, Mbarrier& full, int step) {
      tma_load_for_pair(shared_address(stage.a), maps.a, {step * kStepBytes, row}, full);
      tma_load_for_pair(shared_address(stage.w), maps.w, {step * kStepBytes, w_row}, full);
    });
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
