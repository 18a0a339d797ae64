// Bottleneck: rows are 128 bytes, so the 8 rows that ldmatrix reads together share 4 banks, and
// each read takes 8 passes.
// Counter: 7 of 8 shared-memory load passes are bank conflicts.
#include <hawkeye/product/sm80/tile.h>

using namespace hawkeye;

constexpr int kSide = 128;
using Tile = MmaTile<kSide, kSide>;

__device__ uint32_t address(const uint8_t* tile, int row, int byte) {
  return shared_address(tile) + row * kStepBytes + byte;
}

__global__ void __launch_bounds__(Tile::kThreads) matmul(Matmul p) {
  __shared__ Tile::Stage stage;
  Tile tile{int(blockIdx.x) * kSide, int(blockIdx.y) * kSide};
  const int lane = lane_index();
  for (int step = 0; step < p.steps(); ++step) {
    for (int i = 0; i < kSide * 8; i += Tile::kThreads) {
      const int row = (i + threadIdx.x) / 8, byte = threadIdx.x % 8 * 16;
      cp_async_16(address(stage.a, row, byte), p.a_at(tile.row + row, step) + byte);
      cp_async_16(address(stage.w, row, byte), p.w_at(tile.column + row, step) + byte);
    }
    cp_async_commit();
    cp_async_wait<0>();
    __syncthreads();
#pragma unroll
    for (int k = 0; k < kStepBytes; k += 32) {
      const int row = lane % 16, byte = k + lane / 16 * 16;
      uint32_t a[4][4], w[2][4];
      for (int i = 0; i < 4; ++i) {
        ldmatrix_x4(a[i], address(stage.a, Tile::warp_row() + 16 * i + row, byte));
      }
      for (int j = 0; j < 2; ++j) {
        ldmatrix_x4(w[j], address(stage.w, Tile::warp_column() + 16 * j + row, byte));
      }
      for (int i = 0; i < 4; ++i) {
        for (int j = 0; j < 4; ++j) {
          mma_m16n8k16_bf16(tile.d[i][j], a[i], w[j / 2][j % 2], w[j / 2][j % 2 + 2]);
        }
      }
    }
    __syncthreads();
  }
  tile.store(p);
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  if (!p.divides_into(kSide, kSide)) return HAWKEYE_UNSUPPORTED;
  return launch(matmul, {p.grid(kSide, kSide), Tile::kThreads}, call, p);
}
