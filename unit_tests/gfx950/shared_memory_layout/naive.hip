// Bottleneck: rows are 128 bytes, so the 16 lanes that LDS serves together share 16 of its 64
// banks, and each operand read takes 4 times the passes that it needs. Counter: 3 of 4 LDS read
// cycles are bank conflicts.
#include <hawkeye/product/gfx950/tile.h>

using namespace hawkeye;

constexpr int kRows = 128, kColumns = 128;
using Tile = MfmaTile<kRows, kColumns>;

// Where chunk `chunk` of a row lies in it. This is its own inverse.
__device__ int slot(int /*row*/, int chunk) { return chunk; }

// A direct copy puts lane l's bytes at 16l, so the lane fetches the chunk that belongs there.
__device__ void copy(uint8_t* panel, const GlobalRows& rows, int step) {
  const int lane = lane_index();
  for (int i = 0; i < 4; ++i) {
    const int first = 32 * wave_index() + 8 * i, row = first + lane / 8;
    global_load_lds(panel + first * kStepBytes, rows.first,
                    row * rows.stride + step * kStepBytes + 16 * slot(row, lane % 8));
  }
}

__device__ Words4 read(const uint8_t* panel, int first, int half) {
  const int row = first + lane_index() % 16, chunk = 4 * half + lane_index() / 16;
  return *reinterpret_cast<const Words4*>(panel + row * kStepBytes + 16 * slot(row, chunk));
}

__global__ void __launch_bounds__(Tile::kThreads) matmul(Matmul p) {
  __shared__ Tile::Stage stages[2];
  Tile tile(p, blockIdx.x * kRows, blockIdx.y * kColumns);
  const auto copy_step = [&](int step) {
    copy(stages[step % 2].a, tile.a_rows, step);
    copy(stages[step % 2].w, tile.w_rows, step);
  };
  copy_step(0);
  for (int step = 0; step < p.steps(); ++step) {
    wait_for_copies();
    block_barrier();
    if (step + 1 < p.steps()) copy_step(step + 1);
    Tile::Operands operands;
    for (int half = 0; half < 2; ++half) {
      for (int i = 0; i < 4; ++i) {
        operands.a[i][half] = read(stages[step % 2].a, Tile::wave_row() + 16 * i, half);
        operands.w[i][half] = read(stages[step % 2].w, Tile::wave_column() + 16 * i, half);
      }
    }
    tile.multiply_bf16(operands);
  }
  tile.store(p);
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  if (!Tile::serves(p)) return HAWKEYE_UNSUPPORTED;
  return launch(matmul, {p.grid(kRows, kColumns), Tile::kThreads}, call, p);
}
