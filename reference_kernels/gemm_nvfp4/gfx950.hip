// NVFP4 matrix product on MI350, for any M, N a multiple of 8 and K a multiple of 128.
// Compiled only: it has not run on this chip, and its knobs are not tuned.
// signature: uint8[M,P], float8_e4m3fn[M,S], uint8[N,P], float8_e4m3fn[N,S], float32[1] -> bfloat16[M,N]
//
// This chip's block scales are powers of two for 32 values, so it has no instruction for NVFP4. A
// first launch decodes both operands to BF16, exactly, for the mainloop of
// product/gfx950/mainloop.h.
#include <hawkeye/product/gfx950/mainloop.h>
#include <hawkeye/product/widen.h>

using namespace hawkeye;

namespace {

constexpr int kBand = 4;  // tune: 2, 4, 8

struct Product : gfx950::Gemm {
  const float* alpha;

  __device__ void finish(gfx950::Tile& tile) const {
    tile.for_each([factor = *alpha](Floats4& sums, int, int) { sums *= factor; });
  }
};

}  // namespace

extern "C" size_t hawkeye_workspace(const hawkeye_call* call) {
  return widened_bytes(Fp4Matmul<Nvfp4>::of(call, 5));
}

extern "C" int hawkeye_run(const hawkeye_call* call) {
  auto p = Fp4Matmul<Nvfp4>::of(call, 5);
  if (!gfx950::serves({.m = p.m, .n = p.n, .row_bytes = 4 * p.row_bytes})) {
    return HAWKEYE_UNSUPPORTED;
  }
  if (const int error = widen(p, call)) return error;
  return gfx950::launch_gemm<kBand>(p, Product{{}, p.alpha}, call);
}
