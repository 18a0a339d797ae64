// Bottleneck: matrix-core rate and operand bytes.
// Mechanism: MFMA takes e4m3 as it is, 128 values of K an instruction.
// Counter: FP8 matrix operations, in units of 512, rise from none to 2MNK.
#include <hawkeye/product/gfx950/tile.h>

using namespace hawkeye;

constexpr int kRows = 128, kColumns = 128;
using Tile = MfmaTile<kRows, kColumns>;

__global__ void __launch_bounds__(Tile::kThreads) matmul(Matmul p) {
  __shared__ Tile::Stage stages[2];
  Tile tile(p, blockIdx.x * kRows, blockIdx.y * kColumns);
  tile.run(stages, p.steps(), [&](const Tile::Stage& stage, int) {
    const Tile::Operands operands = Tile::read(stage);
    tile.for_each([&](Floats4& d, int i, int j) { mfma_e4m3(d, operands.w[j], operands.a[i]); });
  });
  tile.store(p);
}

int hawkeye_run(const hawkeye_call* call) {
  auto p = Matmul::of(call, HAWKEYE_F8_E4M3);
  if (!Tile::serves(p)) return HAWKEYE_UNSUPPORTED;
  return launch(matmul, {p.grid(kRows, kColumns), Tile::kThreads}, call, p);
}
