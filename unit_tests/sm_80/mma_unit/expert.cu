// Bottleneck: arithmetic. FFMA does 32 multiply-adds an instruction.
// Mechanism: mma.sync does 2,048, on fragments that ldmatrix reads from shared memory.
// Counter: the share of cycles with the tensor pipe active rises.
#include <hawkeye/product/sm80/tile.h>

using namespace hawkeye;

constexpr int kRows = 128, kColumns = 128;
using Tile = MmaTile<kRows, kColumns>;

// The warp's 64 x 32 sums: d[i][j] is the 16 x 8 fragment at row 16i, column 8j.
__device__ void multiply(float (&d)[4][4][4], const Tile::Stage& stage) {
  const int lane = lane_index();
#pragma unroll
  for (int k = 0; k < kStepBytes; k += 32) {
    // One ldmatrix reads 16 rows by 16 values: lane l points at row l % 16, half l / 16.
    const int byte = k + lane / 16 * 16;
    uint32_t a[4][4], w[2][4];
    for (int i = 0; i < 4; ++i) {
      const int row = Tile::warp_row() + 16 * i + lane % 16;
      ldmatrix_x4(a[i], shared_address(stage.a) + swizzled_offset(row, byte));
    }
    for (int j = 0; j < 2; ++j) {
      const int row = Tile::warp_column() + 16 * j + lane % 16;
      ldmatrix_x4(w[j], shared_address(stage.w) + swizzled_offset(row, byte));
    }
    // Registers 0 and 2 of w hold its first 8 rows, and 1 and 3 the other 8.
    for (int i = 0; i < 4; ++i) {
      for (int j = 0; j < 4; ++j) {
        mma_m16n8k16_bf16(d[i][j], a[i], w[j / 2][j % 2], w[j / 2][j % 2 + 2]);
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
