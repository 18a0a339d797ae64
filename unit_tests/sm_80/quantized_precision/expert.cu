// Bottleneck: tensor-core rate and operand bytes.
// Mechanism: mma.sync takes INT8 as it is, 32 values of K an instruction, and sums exactly in
// INT32. Counter: INT8 tensor operations rise from none to 2MNK.
#include <hawkeye/product/sm80/tile.h>

using namespace hawkeye;

constexpr int kRows = 128, kColumns = 128, kStages = 3;
using Tile = MmaTile<kRows, kColumns, int>;
using Stages = Tile::Stage[kStages];

__global__ void __launch_bounds__(Tile::kThreads) matmul(Matmul p) {
  Tile tile{int(blockIdx.x) * kRows, int(blockIdx.y) * kColumns};
  // Fragments are laid out by bytes, so the copies and ldmatrix are the same as for BF16.
  const auto mma = [](auto& d, const auto& a, uint32_t w0, uint32_t w1) {
    mma_m16n8k32_s8(d, a, w0, w1);
  };
  tile.accumulate(dynamic_shared<Stages>(), p, 0, p.steps(), mma);
  tile.store(p);
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call, HAWKEYE_I8);
  if (!p.divides_into(kRows, kColumns)) return HAWKEYE_UNSUPPORTED;
  return launch(matmul, {p.grid(kRows, kColumns), Tile::kThreads, sizeof(Stages)}, call, p);
}
