// A block's output tile on direct copies and MFMA: the gfx950 cells mma_unit, shared_memory_layout
// and async_pipeline put together, so that each other cell shows only its own idea.
#ifndef HAWKEYE_PRODUCT_GFX950_TILE_H
#define HAWKEYE_PRODUCT_GFX950_TILE_H

#include <hawkeye/gfx950/lds.h>
#include <hawkeye/gfx950/mfma.h>
#include <hawkeye/product/matmul.h>

namespace hawkeye {

/// The waves form two rows, and each wave sums 64 columns. d[i][j] holds row 16i + lane % 16 of the
/// wave's part, and four columns from 16j + 4 (lane / 16).
template <int kRows, int kColumns>
struct MfmaTile {
  using Stage = MatmulStage<kRows, kColumns>;
  static constexpr int kWavesAcross = kColumns / 64, kWaves = 2 * kWavesAcross;
  static constexpr int kThreads = kWaves * kWaveLanes;
  static constexpr int kRowBlocks = kRows / 2 / 16;
  /// Instructions that each wave issues in `copy`.
  static constexpr int kCopies = sizeof(Stage) / (16 * kThreads);

  /// A wave's share of one step, in both halves of its 128 bytes.
  struct Operands {
    Words4 a[kRowBlocks][2], w[4][2];
  };

  int row, column;  ///< The tile's corner in the output.
  GlobalRows a_rows, w_rows;
  Floats4 d[kRowBlocks][4] = {};

  /// Offsets within a tile have 32 bits.
  static bool can_address(const Matmul& p) { return p.row_bytes < (1 << 23); }
  static bool serves(const Matmul& p) { return p.divides_into(kRows, kColumns) && can_address(p); }

  __device__ MfmaTile(const Matmul& p, int first_row, int first_column)
      : row(first_row),
        column(first_column),
        a_rows(GlobalRows::of(p.a_at(row, 0), min(kRows, p.m - row), p.row_bytes, p.row_bytes)),
        w_rows(GlobalRows::of(p.w_at(column, 0), min(kColumns, p.n - column), p.row_bytes,
                              p.row_bytes)) {}

  __device__ static int wave_row() { return wave_index() / kWavesAcross * (kRows / 2); }
  __device__ static int wave_column() { return wave_index() % kWavesAcross * 64; }

  /// By every wave: starts its part of one step's copies.
  __device__ void copy(Stage& stage, int step) const {
    a_rows.copy<kRows / kWaves>(stage.a, wave_index() * (kRows / kWaves), step * kStepBytes);
    w_rows.copy<kColumns / kWaves>(stage.w, wave_index() * (kColumns / kWaves), step * kStepBytes);
  }

  __device__ static Operands read(const Stage& stage) {
    Operands operands;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        operands.w[j][half] = read_operand(stage.w, wave_column() + 16 * j, 64 * half);
      }
#pragma unroll
      for (int i = 0; i < kRowBlocks; ++i) {
        operands.a[i][half] = read_operand(stage.a, wave_row() + 16 * i, 64 * half);
      }
    }
    return operands;
  }

  /// Calls `visit(d[i][j], i, j)` for every accumulator, unrolled.
  template <typename Visit>
  __device__ void for_each(Visit visit) {
#pragma unroll
    for (int i = 0; i < kRowBlocks; ++i) {
#pragma unroll
      for (int j = 0; j < 4; ++j) visit(d[i][j], i, j);
    }
  }

  __device__ void multiply_bf16(const Operands& operands) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      for_each([&](Floats4& sums, int i, int j) {
        mfma_bf16(sums, operands.w[j][half], operands.a[i][half]);
      });
    }
  }

  /// Emits nothing, but keeps the compiler from moving earlier MFMAs past this point.
  __device__ void hold_sums() {
    for_each([](Floats4& sums, int, int) { asm volatile("" : "+v"(sums)); });
  }

  /// By the whole block: calls `multiply(stage, step)` for each step, with the next in flight.
  template <typename Multiply>
  __device__ void run(Stage (&stages)[2], int steps, Multiply multiply) {
    copy(stages[0], 0);
    for (int step = 0; step < steps; ++step) {
      wait_for_copies();
      block_barrier();  // This step has landed, and the last one's stage has been read.
      if (step + 1 < steps) copy(stages[(step + 1) % 2], step + 1);
      multiply(stages[step % 2], step);
    }
  }

  __device__ void run_bf16(Stage (&stages)[2], int steps) {
    run(stages, steps, [&](const Stage& stage, int) { multiply_bf16(read(stage)); });
  }

  /// Where d[i][j] lies in the output.
  __device__ int row_of(int i) const { return row + wave_row() + 16 * i + lane_index() % 16; }
  __device__ int column_of(int j) const {
    return column + wave_column() + 16 * j + lane_index() / 16 * 4;
  }

  /// Writes what lies inside the output, whose width is a multiple of 8.
  __device__ void store(const Matmul& p) const {
#pragma unroll
    for (int i = 0; i < kRowBlocks; ++i) {
#pragma unroll
      for (int j = 0; j < 4; j += 2) {
        const Words4 chunk = gather_columns(pack_bf16(d[i][j]), pack_bf16(d[i][j + 1]));
        const int first = column + wave_column() + 16 * j + gathered_column(lane_index());
        if (row_of(i) < p.m && first < p.n) {
          *reinterpret_cast<Words4*>(p.out_at(row_of(i), first)) = chunk;
        }
      }
    }
  }
};

}  // namespace hawkeye

#endif
