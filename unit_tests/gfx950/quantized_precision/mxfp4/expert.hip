// Bottleneck: matrix-core rate and operand bytes.
// Mechanism: MFMA takes 128 e2m1 values of a row as they are. Each lane holds one block of 32, and
// supplies its scale.
// Counter: FP4 matrix operations, in units of 512, rise from none to 2MNK.
#include <hawkeye/product/gfx950/tile.h>
#include <hawkeye/product/quantized_matmul.h>

using namespace hawkeye;

constexpr int kRows = 128, kColumns = 128;
using Tile = MfmaTile<kRows, kColumns>;

// The 8 scales of one step, for the lane's row of each of the wave's operands.
struct Scales {
  Words2 a[4], w[4];
};

__device__ Scales load_scales(const Fp4Matmul<Mxfp4>& p, const Tile& tile, int step) {
  const auto load = [&](const uint8_t* scales, int first_row) {
    return reinterpret_cast<const Words2*>(scales +
                                           (first_row + lane_index() % 16) * p.blocks())[step];
  };
  Scales scales;
  for (int i = 0; i < 4; ++i) {
    scales.a[i] = load(p.a_scales, tile.row + Tile::wave_row() + 16 * i);
    scales.w[i] = load(p.w_scales, tile.column + Tile::wave_column() + 16 * i);
  }
  return scales;
}

__global__ void __launch_bounds__(Tile::kThreads) matmul(Fp4Matmul<Mxfp4> p) {
  __shared__ Tile::Stage stages[2];
  Tile tile(p, blockIdx.x * kRows, blockIdx.y * kColumns);
  const int shift = lane_index() / 16 * 8;  // Brings the lane's own block to byte 0.
  Scales next = load_scales(p, tile, 0);
  tile.run(stages, p.steps(), [&](const Tile::Stage& stage, int step) {
    const Scales scales = next;
    next = load_scales(p, tile, min(step + 1, p.steps() - 1));
    const Tile::Operands operands = Tile::read(stage);
    for (int half = 0; half < 2; ++half) {
      tile.for_each([&](Floats4& d, int i, int j) {
        mfma_mxfp4(d, operands.w[j][half], operands.a[i][half], scales.w[j][half] >> shift,
                   scales.a[i][half] >> shift);
      });
    }
  });
  tile.store(p);
}

int hawkeye_run(const hawkeye_call* call) {
  auto p = Fp4Matmul<Mxfp4>::of(call);
  if (!Tile::serves(p)) return HAWKEYE_UNSUPPORTED;
  return launch(matmul, {p.grid(kRows, kColumns), Tile::kThreads}, call, p);
}
