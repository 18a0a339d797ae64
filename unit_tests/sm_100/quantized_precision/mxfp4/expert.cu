// Bottleneck: tensor-core rate and operand bytes.
// Mechanism: tcgen05.mma takes 64 e2m1 values of a row as they are, and applies two e8m0 scales
// from tensor memory.
// Counter: FP4 tensor operations rise from none to 2MNK.
#include <hawkeye/product/sm100/scale_tiles.h>
#include <hawkeye/product/sm100/tile.h>

using namespace hawkeye;

constexpr int kColumns = 256, kStages = 4;
using Stage = Fp4Stage<Mxfp4>;
using Pipeline = Tcgen05Pipeline<Stage, kStages, 2 * kColumns>;  // The scales follow the sums.

__global__ void __launch_bounds__(Pipeline::kThreads)
    matmul(Matmul p, const __grid_constant__ MatmulMaps maps,
           const __grid_constant__ ScaleMaps scale_maps) {
  Pipeline& pipeline = dynamic_shared<Pipeline>();
  const Role role = pipeline.begin();
  const int row = blockIdx.x * kTileRows, column = blockIdx.y * kColumns;
  Pipeline::Position at;
  if (role == Role::kLoad) {
    pipeline.load(at, p.steps(), [&](Stage& stage, Mbarrier& full, int step) {
      const int tile = step * Stage::kTiles;
      tma_load(shared_address(stage.a), maps.a, {step * kStepBytes, row}, full);
      tma_load(shared_address(stage.w), maps.w, {step * kStepBytes, column}, full);
      tma_load(shared_address(stage.a_scales), scale_maps.a, {0, tile, row / 128}, full);
      tma_load(shared_address(stage.w_scales), scale_maps.w, {0, tile, column / 128}, full);
    });
  } else if (role == Role::kMultiply) {
    pipeline.multiply(at, {}, p.steps(), [&](const Stage& stage, bool accumulate) {
      const uint32_t a = shared_address(stage.a), w = shared_address(stage.w);
      const uint32_t scales = pipeline.tmem + kColumns;
      stage.copy_scales(scales);
      for (int k = 0; k < 4; ++k) {
        tcgen05_mma_mxfp4(pipeline.tmem, tcgen05_k_major(a + 32 * k), tcgen05_k_major(w + 32 * k),
                          instruction_mxfp4(kTileRows, kColumns, k % 2 * 2),
                          scales + Stage::a_column(k / 2), scales + Stage::w_column(k / 2),
                          accumulate || k > 0);
      }
    });
  } else if (role == Role::kEpilogue) {
    pipeline.wait_for_sums({});
    store_tile<kColumns>(p, pipeline.tmem, row, column);
  }
  pipeline.end();
}

size_t hawkeye_workspace(const hawkeye_call* call) {
  return ScaleMaps::workspace_bytes(Fp4Matmul<Mxfp4>::of(call));
}

int hawkeye_run(const hawkeye_call* call) {
  auto p = Fp4Matmul<Mxfp4>::of(call);
  if (!p.divides_into(kTileRows, kColumns)) return HAWKEYE_UNSUPPORTED;
  MatmulMaps maps;
  if (!maps.encode(p, kTileRows, kColumns)) return HAWKEYE_UNSUPPORTED;
  ScaleMaps scale_maps;
  if (const int error = scale_maps.prepare(p, call)) return error;
  return launch(matmul, {p.grid(kTileRows, kColumns), Pipeline::kThreads, sizeof(Pipeline)}, call,
                p, maps, scale_maps);
}
