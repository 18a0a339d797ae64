// Bottleneck: the FP8 operands are widened to BF16 first, which doubles their bytes and halves the
// tensor cores' rate.
// Counter: no FP8 operation reaches the tensor cores.
#include <cuda_fp8.h>
#include <hawkeye/product/sm90/tile.h>

using namespace hawkeye;

constexpr int kRows = 128, kColumns = 256, kStages = 4;
using Tile = WgmmaTile<kRows, kColumns>;
using Pipeline = TilePipeline<Tile, kStages>;

__global__ void widen(const __nv_fp8x4_e4m3* narrow, uint2* wide) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const auto v = static_cast<float4>(narrow[i]);
  wide[i] = {pack_bf16(v.x, v.y), pack_bf16(v.z, v.w)};
}

__global__ void __launch_bounds__(Pipeline::kThreads)
    matmul(Matmul p, const __grid_constant__ MatmulMaps maps) {
  Pipeline& pipeline = dynamic_shared<Pipeline>();
  pipeline.init();
  const int row = blockIdx.x * kRows, column = blockIdx.y * kColumns;
  Pipeline::Position at;
  if (Pipeline::is_consumer()) {
    Tile tile{row, column};
    pipeline.consume(at, tile, p.steps(), [](auto& d, auto a, auto w) { wgmma_bf16(d, a, w); });
    tile.store(p);
  } else if (elect_one()) {
    pipeline.produce(at, maps, row, column, p.steps());
  }
}

size_t hawkeye_workspace(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call, HAWKEYE_F8_E4M3);
  return 2 * (p.m + p.n) * p.row_bytes;
}

int hawkeye_run(const hawkeye_call* call) {
  Matmul p = Matmul::of(call, HAWKEYE_F8_E4M3);
  if (!p.divides_into(kRows, kColumns)) return HAWKEYE_UNSUPPORTED;
  auto* wide = static_cast<uint8_t*>(call->workspace);
  for (const uint8_t** operand : {&p.a, &p.w}) {
    const int64_t count = (operand == &p.a ? p.m : p.n) * p.row_bytes;
    const int error =
        launch(widen, {unsigned(count / 1024), 256}, call,
               reinterpret_cast<const __nv_fp8x4_e4m3*>(*operand), reinterpret_cast<uint2*>(wide));
    if (error) return error;
    *operand = wide;
    wide += 2 * count;
  }
  p.row_bytes *= 2;
  MatmulMaps maps;
  if (!maps.encode(p, kRows, kColumns)) return HAWKEYE_UNSUPPORTED;
  return launch(matmul, {p.grid(kRows, kColumns), Pipeline::kThreads, sizeof(Pipeline)}, call, p,
                maps);
}
