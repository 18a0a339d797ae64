// Bottleneck: relu(a) passes through registers. Its rows are 128 bytes, so the 8 rows that ldmatrix
// reads together share 4 banks, and each read takes 8 passes.
// Counter: 7 of 8 shared-memory load passes are bank conflicts.
#include <hawkeye/product/sm90/tile.h>

using namespace hawkeye;

constexpr int kRows = 128, kColumns = 128, kStages = 4;
using Tile = WgmmaTile<kRows, kColumns>;
using Pipeline = TilePipeline<Tile, kStages>;

// The tensor map and the readers must agree on the layout of a.
constexpr Swizzle kSwizzle = Swizzle::kNone;
__device__ uint32_t offset(int row, int byte) { return row * kStepBytes + byte; }

__device__ void multiply(Tile& tile, const Tile::Stage& stage) {
  const int row = threadIdx.x / 32 * 16 + lane_index() % 16;
  uint32_t a[4][4];
  for (int k = 0; k < 4; ++k) {
    ldmatrix_x4(a[k], shared_address(stage.a) + offset(row, 32 * k + lane_index() / 16 * 16));
    // ReLU: a negative BF16 value is also negative as a 16-bit integer.
    for (uint32_t& pair : a[k]) pair = __vmaxs2(pair, 0);
    fence_registers(a[k]);
  }
  fence_registers(tile.d);
  wgmma_fence();
  for (int k = 0; k < 4; ++k) {
    wgmma_bf16(tile.d, a[k], descriptor_k_major(shared_address(stage.w) + 32 * k));
  }
  wgmma_commit();
  tile.finish_multiply();
}

__global__ void __launch_bounds__(Pipeline::kThreads)
    matmul(Matmul p, const __grid_constant__ MatmulMaps maps) {
  Pipeline& pipeline = dynamic_shared<Pipeline>();
  pipeline.init();
  const int row = blockIdx.x * kRows, column = blockIdx.y * kColumns;
  Pipeline::Position at;
  if (Pipeline::is_consumer()) {
    Tile tile{row, column};
    for (int step = 0; step < p.steps(); ++step, at.advance()) {
      pipeline.full[at.stage].wait(at.phase);
      multiply(tile, pipeline.stages[at.stage]);
      if (lane_index() == 0) pipeline.empty[at.stage].arrive();
    }
    tile.store(p);
  } else if (elect_one()) {
    pipeline.produce(at, maps, row, column, p.steps());
  }
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  MatmulMaps maps;
  if (!p.divides_into(kRows, kColumns) ||
      !encode_tensor_map<2>(maps.a, {p.a, 1, {p.row_bytes, p.m}, {kStepBytes, kRows}, kSwizzle}) ||
      !encode_tensor_map<2>(maps.w, {p.w, 1, {p.row_bytes, p.n}, {kStepBytes, kColumns}})) {
    return HAWKEYE_UNSUPPORTED;
  }
  return launch(matmul, {p.grid(kRows, kColumns), Pipeline::kThreads, sizeof(Pipeline)}, call, p,
                maps);
}
