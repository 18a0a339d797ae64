// BF16 matrix product: the persistent, warp-specialized TMA and wgmma mainloop of
// product/sm90/mainloop.h, with no hook changed.
// signature: bfloat16[M,K], bfloat16[N,K] -> bfloat16[M,N]
#include <hawkeye/product/sm90/mainloop.h>

using namespace hawkeye;

namespace {

constexpr int kBand = 8;       // tune: 4, 8, 16
constexpr bool kSplit = true;  // tune: false, true

struct Product : Gemm<GemmTuning{.band = kBand, .split = kSplit}> {};

}  // namespace

extern "C" size_t hawkeye_workspace(const hawkeye_call* call) {
  if (!has_arity(call, 2, 1)) return 0;
  return gemm_workspace<Product>(call->in[0].shape[0], call->in[1].shape[0], call->in[0].shape[1]);
}

extern "C" int hawkeye_run(const hawkeye_call* call) {
  if (!has_arity(call, 2, 1)) return HAWKEYE_UNSUPPORTED;
  const hawkeye_tensor &a = call->in[0], &w = call->in[1], &out = call->out[0];
  const int64_t m = a.shape[0], n = w.shape[0], k = a.shape[1];
  Product op;
  if (!has_shape(a, HAWKEYE_BF16, {m, k}) || !has_shape(w, HAWKEYE_BF16, {n, k}) ||
      !has_shape(out, HAWKEYE_BF16, {m, n}) || !op.describe(a.data, w.data, out.data, m, n, k)) {
    return HAWKEYE_UNSUPPORTED;
  }
  return launch_gemm(op, call, call->workspace);
}
