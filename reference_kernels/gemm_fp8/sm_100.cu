// FP8 matrix product with row scales on Blackwell, for any M, N a multiple of 64 and K of 16.
// Compiled only: it has not run on this chip, and its knobs are not tuned.
// signature: float8_e4m3fn[M,K], float32[M], float8_e4m3fn[N,K], float32[N] -> bfloat16[M,N]
//
// The mainloop of product/sm100/mainloop.h on 256 x 256 x 32 MMAs. The scales apply in the
// epilogue.
#include <hawkeye/product/sm100/mainloop.h>

using namespace hawkeye;

namespace {

constexpr int kStages = 6;  // tune: 4, 5, 6
constexpr int kBand = 8;    // tune: 4, 8, 16

struct Product : sm100::Gemm {
  const float* a_scales;
  const float* w_scales;

  __device__ static void multiply(uint32_t d, uint32_t, const Stage& stage, bool accumulate) {
    const uint32_t a = shared_address(stage.a), w = shared_address(stage.w);
#pragma unroll
    for (int k = 0; k < kStepBytes; k += 32) {
      tcgen05_mma_e4m3<2>(d, tcgen05_k_major(a + k), tcgen05_k_major(w + k),
                          instruction_e4m3(sm100::kTile, sm100::kTile), accumulate || k > 0);
    }
  }

  __device__ void finish(float (&sums)[32], int row, int column) const {
    const float of_row = __ldg(a_scales + min(row, m - 1));
#pragma unroll
    for (int i = 0; i < 32; i += 4) {
      const float4 of_columns = __ldg(reinterpret_cast<const float4*>(w_scales + column + i));
      sums[i] = sums[i] * of_row * of_columns.x;
      sums[i + 1] = sums[i + 1] * of_row * of_columns.y;
      sums[i + 2] = sums[i + 2] * of_row * of_columns.z;
      sums[i + 3] = sums[i + 3] * of_row * of_columns.w;
    }
  }
};

}  // namespace

extern "C" int hawkeye_run(const hawkeye_call* call) {
  const RowScaledMatmul p = RowScaledMatmul::of(call);
  Product op;
  if (!op.describe(p)) return HAWKEYE_UNSUPPORTED;
  op.a_scales = p.a_scales;
  op.w_scales = p.w_scales;
  return sm100::launch_gemm<kStages, kBand>(op, call);
}
