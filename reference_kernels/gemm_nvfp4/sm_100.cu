// NVFP4 matrix product on Blackwell, for any M, N a multiple of 64 and K a multiple of 128. As the
// format requires, no block scale is negative.
// Compiled only: it has not run on this chip, and its knobs are not tuned.
// signature: uint8[M,P], float8_e4m3fn[M,S], uint8[N,P], float8_e4m3fn[N,S], float32[1] -> bfloat16[M,N]
//
// A first launch arranges the scales in tiles. Then the mainloop of product/sm100/mainloop.h runs
// on block-scaled 256 x 256 x 64 MMAs, each of which takes a whole scale tile.
#include <hawkeye/product/sm100/mainloop.h>

using namespace hawkeye;

namespace {

constexpr int kStages = 5;  // tune: 3, 4, 5
constexpr int kBand = 8;    // tune: 4, 8, 16

struct Product : sm100::Fp4Gemm<Nvfp4> {
  const float* alpha;

  __device__ static void multiply(uint32_t d, uint32_t scales, const Stage& stage,
                                  bool accumulate) {
    const uint32_t a = shared_address(stage.a), w = shared_address(stage.w);
    stage.copy_scales(scales);
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      tcgen05_mma_nvfp4<2>(d, tcgen05_k_major(a + 32 * k), tcgen05_k_major(w + 32 * k),
                           instruction_nvfp4(sm100::kTile, sm100::kTile),
                           scales + Stage::a_column(k), scales + Stage::w_column(k),
                           accumulate || k > 0);
    }
  }

  __device__ void finish(float (&sums)[32], int, int) const {
    const float factor = __ldg(alpha);
#pragma unroll
    for (float& sum : sums) sum *= factor;
  }
};

}  // namespace

extern "C" size_t hawkeye_workspace(const hawkeye_call* call) {
  return ScaleMaps::workspace_bytes(Fp4Matmul<Nvfp4>::of(call, 5));
}

extern "C" int hawkeye_run(const hawkeye_call* call) {
  const auto p = Fp4Matmul<Nvfp4>::of(call, 5);
  Product op;
  if (!op.describe(p)) return HAWKEYE_UNSUPPORTED;
  op.alpha = p.alpha;
  if (const int error = op.scale_maps.prepare(p, call)) return error;
  return sm100::launch_gemm<kStages, kBand>(op, call, /*after_launch=*/true);
}
