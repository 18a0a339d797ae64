// Bottleneck: relu(a) must pass through registers, where cp.async cannot hide its latency.
// Mechanism: four producer warps fill stages while eight consumer warps multiply; named barriers
// hand each stage over and back.
// Counter: the share of cycles with the tensor pipe active rises.
#include <hawkeye/product/sm80/tile.h>

using namespace hawkeye;

constexpr int kSide = 128, kStages = 3;
using Tile = MmaTile<kSide, kSide>;
using Stages = Tile::Stage[kStages];
constexpr int kLoaders = 128, kThreads = Tile::kThreads + kLoaders;

// A negative BF16 value is also negative as a 16-bit integer.
__device__ uint4 relu(uint4 v) {
  return {__vmaxs2(v.x, 0), __vmaxs2(v.y, 0), __vmaxs2(v.z, 0), __vmaxs2(v.w, 0)};
}

__device__ void fill(Tile::Stage& stage, const Matmul& p, int step) {
  constexpr int kRowsAtOnce = kLoaders / 8, kPasses = kSide / kRowsAtOnce;
  const int first = threadIdx.x % kLoaders / 8, byte = threadIdx.x % 8 * 16;
  uint4 a[kPasses], w[kPasses];
  for (int i = 0; i < kPasses; ++i) {
    const int row = first + i * kRowsAtOnce;
    a[i] = __ldg(reinterpret_cast<const uint4*>(p.a_at(blockIdx.x * kSide + row, step) + byte));
    w[i] = __ldg(reinterpret_cast<const uint4*>(p.w_at(blockIdx.y * kSide + row, step) + byte));
  }
  for (int i = 0; i < kPasses; ++i) {
    const uint32_t offset = swizzled_offset(first + i * kRowsAtOnce, byte);
    *reinterpret_cast<uint4*>(stage.a + offset) = relu(a[i]);
    *reinterpret_cast<uint4*>(stage.w + offset) = w[i];
  }
}

__global__ void __launch_bounds__(kThreads, 1) matmul(Matmul p) {
  Stages& stages = dynamic_shared<Stages>();
  // Each stage has two barriers, and each counts both roles: one arrives, the other waits.
  constexpr int kFull = 1, kEmpty = 1 + kStages;
  if (threadIdx.x >= Tile::kThreads) {
    for (int step = 0; step < p.steps(); ++step) {
      const int stage = step % kStages;
      if (step >= kStages) named_barrier_sync(kEmpty + stage, kThreads);
      fill(stages[stage], p, step);
      named_barrier_arrive(kFull + stage, kThreads);
    }
    return;
  }
  Tile tile{int(blockIdx.x) * kSide, int(blockIdx.y) * kSide};
  for (int step = 0; step < p.steps(); ++step) {
    const int stage = step % kStages;
    named_barrier_sync(kFull + stage, kThreads);
    tile.multiply(stages[stage]);
    if (step + kStages < p.steps()) named_barrier_arrive(kEmpty + stage, kThreads);
  }
  tile.store(p);
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  if (!p.divides_into(kSide, kSide)) return HAWKEYE_UNSUPPORTED;
  return launch(matmul, {p.grid(kSide, kSide), kThreads, sizeof(Stages)}, call, p);
}
