// Bottleneck: the INT8 operands are widened to BF16 first, which doubles their bytes and halves
// the tensor cores' rate.
// Counter: no INT8 operation reaches the tensor cores.
#include <hawkeye/product/sm80/tile.h>

using namespace hawkeye;

constexpr int kRows = 128, kColumns = 128, kStages = 3;
using Tile = MmaTile<kRows, kColumns, float>;
using Stages = Tile::Stage[kStages];

__global__ void widen(const char4* narrow, uint2* wide) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const char4 v = narrow[i];
  wide[i] = {pack_bf16(v.x, v.y), pack_bf16(v.z, v.w)};
}

__global__ void __launch_bounds__(Tile::kThreads) matmul(Matmul p) {
  Tile tile{int(blockIdx.x) * kRows, int(blockIdx.y) * kColumns};
  const auto mma = [](auto& d, const auto& a, uint32_t w0, uint32_t w1) {
    mma_m16n8k16_bf16(d, a, w0, w1);
  };
  tile.accumulate(dynamic_shared<Stages>(), p, 0, p.steps(), mma);
  tile.store(p);
}

size_t hawkeye_workspace(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call, HAWKEYE_I8);
  return 2 * (p.m + p.n) * p.row_bytes;
}

int hawkeye_run(const hawkeye_call* call) {
  Matmul p = Matmul::of(call, HAWKEYE_I8);
  if (!p.divides_into(kRows, kColumns)) return HAWKEYE_UNSUPPORTED;
  auto* wide = static_cast<uint8_t*>(call->workspace);
  for (const uint8_t** operand : {&p.a, &p.w}) {
    const int64_t count = (operand == &p.a ? p.m : p.n) * p.row_bytes;
    const int error =
        launch(widen, {unsigned(count / 1024), 256}, call, reinterpret_cast<const char4*>(*operand),
               reinterpret_cast<uint2*>(wide));
    if (error) return error;
    *operand = wide;
    wide += 2 * count;
  }
  p.row_bytes *= 2;
  return launch(matmul, {p.grid(kRows, kColumns), Tile::kThreads, sizeof(Stages)}, call, p);
}
