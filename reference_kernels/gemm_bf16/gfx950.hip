// BF16 matrix product on MI350, for any M, N a multiple of 8 and K a multiple of 64.
// Compiled only: it has not run on this chip, and its knobs are not tuned.
// signature: bfloat16[M,K], bfloat16[N,K] -> bfloat16[M,N]
//
// The mainloop of product/gfx950/mainloop.h: 8 waves in ping-pong on 16 x 16 x 32 MFMAs, fed by
// direct copies to swizzled LDS.
#include <hawkeye/product/gfx950/mainloop.h>

using namespace hawkeye;

constexpr int kBand = 4;  // tune: 2, 4, 8

extern "C" int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  if (!gfx950::serves(p)) return HAWKEYE_UNSUPPORTED;
  return gfx950::launch_gemm<kBand>(p, gfx950::Gemm{}, call);
}
