// Bottleneck: tensor-core rate and operand bytes.
// Mechanism: tcgen05.mma takes e4m3 as it is, 32 values of K an instruction.
// Counter: FP8 tensor operations rise from none to 2MNK.
#include <hawkeye/product/sm100/tile.h>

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
      const uint32_t a = shared_address(stage.a), w = shared_address(stage.w);
      for (int k = 0; k < kStepBytes; k += 32) {
        tcgen05_mma_e4m3(pipeline.tmem, tcgen05_k_major(a + k), tcgen05_k_major(w + k),
                         instruction_e4m3(kTileRows, kColumns), accumulate || k > 0);
      }
    });
  } else if (role == Role::kEpilogue) {
    pipeline.wait_for_sums({});
    store_tile<kColumns>(p, pipeline.tmem, row, column);
  }
  pipeline.end();
}

int hawkeye_run(const hawkeye_call* call) {
  auto p = Matmul::of(call, HAWKEYE_F8_E4M3);
  if (!p.divides_into(kTileRows, kColumns)) return HAWKEYE_UNSUPPORTED;
  MatmulMaps maps;
  if (!maps.encode(p, kTileRows, kColumns)) return HAWKEYE_UNSUPPORTED;
  return launch(matmul, {p.grid(kTileRows, kColumns), Pipeline::kThreads, sizeof(Pipeline)}, call,
                p, maps);
}
