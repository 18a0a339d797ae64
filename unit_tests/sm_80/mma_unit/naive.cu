// Bottleneck: every multiply-add is an FFMA, so the tensor cores idle.
// Mechanism: none; each thread sums its 8 x 8 outputs from words of shared memory.
// Counter: the tensor pipe is active in next to no cycles.
#include <hawkeye/product/sm80/tile.h>

using namespace hawkeye;

constexpr int kRows = 128, kColumns = 128;
using Tile = MmaTile<kRows, kColumns>;

// The warp's 64 x 32 sums: d[i][j] is the 16 x 8 fragment at row 16i, column 8j.
__device__ void multiply(float (&d)[4][4][4], const Tile::Stage& stage) {
  const int lane = lane_index();
  const auto pair_at = [](const uint8_t* tile, int row, int byte) {
    return unpack_bf16(*reinterpret_cast<const uint32_t*>(tile + swizzled_offset(row, byte)));
  };
#pragma unroll 1
  for (int k = 0; k < kStepBytes; k += 4) {
    float2 a[8], w[8];
    for (int i = 0; i < 8; ++i) {
      a[i] = pair_at(stage.a, Tile::warp_row() + 8 * i + lane / 4, k);
      w[i] = pair_at(stage.w, Tile::warp_column() + i / 2 * 8 + lane % 4 * 2 + i % 2, k);
    }
    for (int i = 0; i < 8; ++i) {
      for (int j = 0; j < 8; ++j) {
        float& sum = d[i / 2][j / 2][i % 2 * 2 + j % 2];
        sum = fmaf(a[i].x, w[j].x, fmaf(a[i].y, w[j].y, sum));
      }
    }
  }
}

__global__ void __launch_bounds__(Tile::kThreads) matmul(Matmul p) {
  __shared__ Tile::Stage stage;
  Tile tile{int(blockIdx.x) * kRows, int(blockIdx.y) * kColumns};
  for (int step = 0; step < p.steps(); ++step) {
    tile.copy_async(stage, p, step);
    cp_async_commit();
    cp_async_wait<0>();
    __syncthreads();
    multiply(tile.d, stage);
    __syncthreads();
  }
  tile.store(p);
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  if (!p.divides_into(kRows, kColumns)) return HAWKEYE_UNSUPPORTED;
  return launch(matmul, {p.grid(kRows, kColumns), Tile::kThreads}, call, p);
}
