// FP8 matrix product: the mainloop of blocks/gemm_sm90.h on e4m3 wgmma, with the row scales in the
// epilogue. The FP8 unit truncates its running sum, so the sum leaves it every kSegmentSteps steps.
// signature: float8_e4m3fn[M,K], float32[M], float8_e4m3fn[N,K], float32[N] -> bfloat16[M,N]
#include <hawkeye/blocks/scaled_gemm_sm90.h>

using namespace hawkeye;

namespace {

constexpr int kBand = 8;  // tune: 4, 8, 16
constexpr bool kDefer = true;
constexpr bool kReverse = true;
constexpr int kStagger = 0;
constexpr bool kStreamOut = true;
constexpr bool kBalance = true;
constexpr int kGap = 0;
constexpr int kSegmentSteps = 32;

struct Product : RowScaledGemm<GemmTuning{.element_bytes = 1,
                                          .band = kBand,
                                          .segment_steps = kSegmentSteps,
                                          .defer = kDefer,
                                          .reverse = kReverse,
                                          .stagger = kStagger,
                                          .stream_out = kStreamOut,
                                          .balance = kBalance,
                                          .store_gap = kGap}> {};

}  // namespace

extern "C" int hawkeye_run(const hawkeye_call* call) {
  if (!has_arity(call, 4, 1)) return HAWKEYE_UNSUPPORTED;
  const hawkeye_tensor &a = call->in[0], &a_scale = call->in[1], &w = call->in[2],
                       &w_scale = call->in[3], &out = call->out[0];
  const int64_t m = a.shape[0], n = w.shape[0], k = a.shape[1];
  Product op;
  if (!has_shape(a, HAWKEYE_F8_E4M3, {m, k}) || !has_shape(a_scale, HAWKEYE_F32, {m}) ||
      !has_shape(w, HAWKEYE_F8_E4M3, {n, k}) || !has_shape(w_scale, HAWKEYE_F32, {n}) ||
      !has_shape(out, HAWKEYE_BF16, {m, n}) || !op.describe(a.data, w.data, out.data, m, n, k)) {
    return HAWKEYE_UNSUPPORTED;
  }
  op.a_scale = data<float>(a_scale);
  op.w_scale = data<float>(w_scale);
  return launch_gemm(op, call);
}
