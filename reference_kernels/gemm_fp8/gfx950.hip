// FP8 matrix product with row scales on MI350, for any M, N a multiple of 8 and K of 128.
// Compiled only: it has not run on this chip, and its knobs are not tuned.
// signature: float8_e4m3fn[M,K], float32[M], float8_e4m3fn[N,K], float32[N] -> bfloat16[M,N]
//
// The mainloop of product/gfx950/mainloop.h on 16 x 16 x 128 MFMAs. The scales apply in the
// epilogue.
#include <hawkeye/product/gfx950/mainloop.h>
#include <hawkeye/product/quantized_matmul.h>

using namespace hawkeye;
using gfx950::Tile;

namespace {

constexpr int kBand = 4;  // tune: 2, 4, 8

struct Product : gfx950::Gemm {
  RowScaledMatmul p;

  __device__ static void multiply(Tile& tile, const Tile::Operands& operands, Scales) {
    tile.for_each(
        [&](Floats4& sums, int i, int j) { mfma_e4m3(sums, operands.w[j], operands.a[i]); });
  }

  __device__ void finish(Tile& tile) const {
    tile.for_each([&](Floats4& sums, int i, int j) {
      const float* of_columns = p.w_scales + min(tile.column_of(j), p.n - 4);
      sums = sums * p.a_scales[min(tile.row_of(i), p.m - 1)] *
             *reinterpret_cast<const Floats4*>(of_columns);
    });
  }
};

}  // namespace

extern "C" int hawkeye_run(const hawkeye_call* call) {
  const RowScaledMatmul p = RowScaledMatmul::of(call);
  if (!gfx950::serves(p)) return HAWKEYE_UNSUPPORTED;
  return gfx950::launch_gemm<kBand>(p, Product{{}, p}, call);
}
