// Bottleneck: the latency of global memory.
// Mechanism: cp.async fills a ring of stages, kStages - 1 steps ahead of the multiply.
// Counter: stalls on global memory (long scoreboard) fall.
#include <hawkeye/product/sm80/tile.h>

using namespace hawkeye;

constexpr int kSide = 128, kStages = 3;
using Tile = MmaTile<kSide, kSide>;
using Stages = Tile::Stage[kStages];

__device__ void copy_16(uint8_t* to, const uint8_t* from) { cp_async_16(shared_address(to), from); }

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
  // One group a step, even an empty one past the end, so that the count in the wait stays true.
  const auto start_copy = [&](int step) {
    if (step < p.steps()) copy(step);
    cp_async_commit();
  };
  for (int step = 0; step < kStages - 1; ++step) start_copy(step);
  for (int step = 0; step < p.steps(); ++step) {
    cp_async_wait<kStages - 2>();
    // Every thread's part of this step has landed, and every warp has left the previous stage.
    __syncthreads();
    start_copy(step + kStages - 1);
    tile.multiply(stages[step % kStages]);
  }
  tile.store(p);
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  if (!p.divides_into(kSide, kSide)) return HAWKEYE_UNSUPPORTED;
  return launch(matmul, {p.grid(kSide, kSide), Tile::kThreads, sizeof(Stages)}, call, p);
}
