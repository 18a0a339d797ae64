// Bottleneck: relu(a) must pass through registers, and the warps that load it also multiply, so
// the tensor cores idle during every load.
// Counter: the tensor pipe is active in few cycles.
#include <hawkeye/product/sm80/tile.h>

using namespace hawkeye;

constexpr int kSide = 128, kStages = 1;
using Tile = MmaTile<kSide, kSide>;
using Stages = Tile::Stage[kStages];
constexpr int kLoaders = Tile::kThreads, kThreads = Tile::kThreads;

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
  Tile tile{int(blockIdx.x) * kSide, int(blockIdx.y) * kSide};
  for (int step = 0; step < p.steps(); ++step) {
    const int stage = step % kStages;
    fill(stages[stage], p, step);
    __syncthreads();
    tile.multiply(stages[stage]);
    __syncthreads();
  }
  tile.store(p);
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  if (!p.divides_into(kSide, kSide)) return HAWKEYE_UNSUPPORTED;
  return launch(matmul, {p.grid(kSide, kSide), kThreads, sizeof(Stages)}, call, p);
}
