// Bottleneck: the MXFP4 operands are decoded to BF16 first, which takes four times their bytes and
// runs at a quarter of the matrix cores' rate.
// Counter: no FP4 operation reaches the matrix cores.
#include <hawkeye/product/gfx950/tile.h>
#include <hawkeye/product/widen.h>

using namespace hawkeye;

constexpr int kRows = 128, kColumns = 128;
using Tile = MfmaTile<kRows, kColumns>;

__global__ void __launch_bounds__(Tile::kThreads) matmul(Fp4Matmul<Mxfp4> p) {
  __shared__ Tile::Stage stages[2];
  Tile tile(p, blockIdx.x * kRows, blockIdx.y * kColumns);
  tile.run_bf16(stages, p.steps());
  tile.store(p);
}

size_t hawkeye_workspace(const hawkeye_call* call) {
  return widened_bytes(Fp4Matmul<Mxfp4>::of(call));
}

int hawkeye_run(const hawkeye_call* call) {
  auto p = Fp4Matmul<Mxfp4>::of(call);
  if (!Tile::serves(p)) return HAWKEYE_UNSUPPORTED;
  if (const int error = widen(p, call)) return error;
  return launch(matmul, {p.grid(kRows, kColumns), Tile::kThreads}, call, p);
}
