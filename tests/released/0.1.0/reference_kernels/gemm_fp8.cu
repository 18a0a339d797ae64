// FP8 matrix product: the mainloop of blocks/gemm_sm90.h on e4m3 wgmma, with the row scales in the
// epilogue. Sums stay in the FP8 unit's short accumulator unless they grow too fast for it; the
// mainloop notices that, and computes those tiles again in short segments.
// signature: float8_e4m3fn[M,K], float32[M], float8_e4m3fn[N,K], float32[N] -> bfloat16[M,N]
#include <hawkeye/blocks/scaled_gemm_sm90.h>

using namespace hawkeye;

namespace {

constexpr int kBand = 8;       // tune: 4, 8, 16
constexpr bool kSplit = true;  // tune: false, true

struct Product : RowScaledGemm<GemmTuning{.element_bytes = 1, .band = kBand, .split = kSplit}> {};

}  // namespace

extern "C" size_t hawkeye_workspace(const hawkeye_call* call) {
  if (!has_arity(call, 4, 1)) return 0;
  return gemm_workspace<Product>(call->in[0].shape[0], call->in[2].shape[0], call->in[0].shape[1]);
}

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
  return launch_gemm(op, call, call->workspace);
}
