// Bottleneck: a step's loads pass through registers, and all warps wait for them before they
// multiply. Counter: warps stall on global memory (long scoreboard).
#include <hawkeye/product/sm80/tile.h>

using namespace hawkeye;

constexpr int kSide = 128, kStages = 1;
using Tile = MmaTile<kSide, kSide>;
using Stages = Tile::Stage[kStages];

__device__ void copy_16(uint8_t* to, const uint8_t* from) {
  *reinterpret_cast<uint4*>(to) = __ldg(reinterpret_cast<const uint4*>(from));
}

__global__ void __launch_bounds__(Tile::kThreads) matmul(Matmul p) {
  Stages& stages = dynamic_shared<Stages>();
  Tile tile{int(blockIdx.x) * kSide, int(blockIdx.y) * kSide};
  const auto copy = [&](int step) {
    Tile::Stage& stage = stages[step % kStages];
    for (int i = 0; i < kSide * 8; i += Tile::kThreads) {
      const int row = (i + threadIdx.x) / 8, byte = threadIdx.x % 8 * 16;
      copy_16(stage.a + swizzled_offset(row, byte), p.a_at(tile.row + row, step) + byte);
      copy_16(stage.w + swizzled_offset(row, byte), p.w_at(tile.column + row, step) + byte);
    }
  };
  for (int step = 0; step < p.steps(); ++step) {
    copy(step);
    __syncthreads();
    tile.multiply(stages[step % kStages]);
    __syncthreads();
  }
  tile.store(p);
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  if (!p.divides_into(kSide, kSide)) return HAWKEYE_UNSUPPORTED;
  return launch(matmul, {p.grid(kSide, kSide), Tile::kThreads, sizeof(Stages)}, call, p);
}
