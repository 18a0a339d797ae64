// Bottleneck: a step's loads pass through registers, and all warps wait for them before they
// multiply. Counter: the tensor pipe is active in few cycles.
#include <hawkeye/product/sm90/tile.h>

using namespace hawkeye;

constexpr int kSide = 128;
using Tile = WgmmaTile<kSide, kSide>;

struct Shared {
  Tile::Stage stage;
};

__device__ void copy_16(uint8_t* to, const uint8_t* from) {
  *reinterpret_cast<uint4*>(to) = __ldg(reinterpret_cast<const uint4*>(from));
}

__global__ void __launch_bounds__(Tile::kThreads) matmul(Matmul p) {
  auto& [stage] = dynamic_shared<Shared>();
  Tile tile{int(blockIdx.x) * kSide, int(blockIdx.y) * kSide};
  for (int step = 0; step < p.steps(); ++step) {
    for (int i = 0; i < kSide * 8; i += Tile::kThreads) {
      const int row = (i + threadIdx.x) / 8, byte = threadIdx.x % 8 * 16;
      copy_16(stage.a + swizzled_offset(row, byte), p.a_at(tile.row + row, step) + byte);
      copy_16(stage.w + swizzled_offset(row, byte), p.w_at(tile.column + row, step) + byte);
    }
    fence_proxy_async();
    __syncthreads();
    tile.start_multiply(stage);
    tile.finish_multiply();
    __syncthreads();
  }
  tile.store(p);
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  if (!p.divides_into(kSide, kSide)) return HAWKEYE_UNSUPPORTED;
  return launch(matmul, {p.grid(kSide, kSide), Tile::kThreads, sizeof(Shared)}, call, p);
}
