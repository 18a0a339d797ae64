// MXFP4 matrix product on Blackwell, for any M, N a multiple of 64 and K a multiple of 128.
// Compiled only: it has not run on this chip, and its knobs are not tuned.
// signature: uint8[M,P], uint8[M,S], uint8[N,P], uint8[N,S] -> bfloat16[M,N]
//
// A first launch arranges the scales in tiles. Then the mainloop of product/sm100/mainloop.h runs
// on block-scaled 256 x 256 x 64 MMAs, each of which takes half of a scale tile.
#include <hawkeye/product/sm100/mainloop.h>

using namespace hawkeye;

namespace {

constexpr int kStages = 5;  // tune: 3, 4, 5
constexpr int kBand = 8;    // tune: 4, 8, 16

struct Product : sm100::Fp4Gemm<Mxfp4> {
  __device__ static void multiply(uint32_t d, uint32_t scales, const Stage& stage,
                                  bool accumulate) {
    const uint32_t a = shared_address(stage.a), w = shared_address(stage.w);
    stage.copy_scales(scales);
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      tcgen05_mma_mxfp4<2>(d, tcgen05_k_major(a + 32 * k), tcgen05_k_major(w + 32 * k),
                           instruction_mxfp4(sm100::kTile, sm100::kTile, k % 2 * 2),
                           scales + Stage::a_column(k / 2), scales + Stage::w_column(k / 2),
                           accumulate || k > 0);
    }
  }
};

}  // namespace

extern "C" size_t hawkeye_workspace(const hawkeye_call* call) {
  return ScaleMaps::workspace_bytes(Fp4Matmul<Mxfp4>::of(call));
}

extern "C" int hawkeye_run(const hawkeye_call* call) {
  const auto p = Fp4Matmul<Mxfp4>::of(call);
  Product op;
  if (!op.describe(p)) return HAWKEYE_UNSUPPORTED;
  if (const int error = op.scale_maps.prepare(p, call)) return error;
  return sm100::launch_gemm<kStages, kBand>(op, call, /*after_launch=*/true);
}
