// Bottleneck: a step's loads pass through registers, and all waves wait for them before they
// multiply.
// Counter: the matrix cores are busy in few cycles.
#include <hawkeye/product/gfx950/tile.h>

using namespace hawkeye;

constexpr int kRows = 128, kColumns = 128;
using Tile = MfmaTile<kRows, kColumns>;
constexpr int kStages = 1;

__global__ void __launch_bounds__(Tile::kThreads) matmul(Matmul p) {
  __shared__ Tile::Stage stages[kStages];
  Tile tile(p, blockIdx.x * kRows, blockIdx.y * kColumns);
  const int first = threadIdx.x / 8, byte = threadIdx.x % 8 * 16;
  for (int step = 0; step < p.steps(); ++step) {
    Words4 a[4], w[4];
    for (int i = 0; i < 4; ++i) {
      a[i] = *reinterpret_cast<const Words4*>(p.a_at(tile.row + first + 32 * i, step) + byte);
      w[i] = *reinterpret_cast<const Words4*>(p.w_at(tile.column + first + 32 * i, step) + byte);
    }
    block_barrier();
    for (int i = 0; i < 4; ++i) {
      *reinterpret_cast<Words4*>(stages[0].a + lds_offset(first + 32 * i, byte)) = a[i];
      *reinterpret_cast<Words4*>(stages[0].w + lds_offset(first + 32 * i, byte)) = w[i];
    }
    block_barrier();
    tile.multiply_bf16(Tile::read(stages[step % kStages]));
  }
  tile.store(p);
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  if (!Tile::serves(p)) return HAWKEYE_UNSUPPORTED;
  return launch(matmul, {p.grid(kRows, kColumns), Tile::kThreads}, call, p);
}
