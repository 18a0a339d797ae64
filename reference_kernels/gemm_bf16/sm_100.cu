// BF16 matrix product on Blackwell, for any M, N a multiple of 64 and K a multiple of 8.
// Compiled only: it has not run on this chip, and its knobs are not tuned.
// signature: bfloat16[M,K], bfloat16[N,K] -> bfloat16[M,N]
//
// The mainloop of product/sm100/mainloop.h: resident pairs of blocks, 256 x 256 x 16 MMAs, and two
// accumulators in tensor memory.
#include <hawkeye/product/sm100/mainloop.h>

using namespace hawkeye;

namespace {

constexpr int kStages = 6;  // tune: 4, 5, 6
constexpr int kBand = 8;    // tune: 4, 8, 16

struct Product : sm100::Gemm {
  __device__ static void multiply(uint32_t d, uint32_t, const Stage& stage, bool accumulate) {
    start_multiply<2>(d, stage, accumulate);
  }
};

}  // namespace

extern "C" int hawkeye_run(const hawkeye_call* call) {
  Product op;
  if (!op.describe(Matmul::of(call))) return HAWKEYE_UNSUPPORTED;
  return sm100::launch_gemm<kStages, kBand>(op, call);
}
