// Bottleneck: the FP8 operands are widened to BF16 first, which doubles their bytes and halves the
// tensor cores' rate.
// Counter: no FP8 operation reaches the tensor cores.
#include <hawkeye/product/sm100/tile.h>
#include <hawkeye/product/widen.h>

using namespace hawkeye;

constexpr int kColumns = 256, kStages = 4;
using Stage = MatmulStage<kTileRows, kColumns>;
using Pipeline = Tcgen05Pipeline<Stage, kStages, kColumns>;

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
      start_multiply(pipeline.tmem, stage, accumulate);
    });
  } else if (role == Role::kEpilogue) {
    pipeline.wait_for_sums({});
    store_tile<kColumns>(p, pipeline.tmem, row, column);
  }
  pipeline.end();
}

size_t hawkeye_workspace(const hawkeye_call* call) {
  return widened_bytes(Matmul::of(call, HAWKEYE_F8_E4M3));
}

int hawkeye_run(const hawkeye_call* call) {
  auto p = Matmul::of(call, HAWKEYE_F8_E4M3);
  if (!p.divides_into(kTileRows, kColumns)) return HAWKEYE_UNSUPPORTED;
  if (const int error = widen(p, call)) return error;
  MatmulMaps maps;
  if (!maps.encode(p, kTileRows, kColumns)) return HAWKEYE_UNSUPPORTED;
  return launch(matmul, {p.grid(kTileRows, kColumns), Pipeline::kThreads, sizeof(Pipeline)}, call,
                p, maps);
}
