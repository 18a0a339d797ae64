// BF16 matrix product: the persistent, warp-specialized TMA and wgmma mainloop of
// blocks/gemm_sm90.h, with no hook changed.
// signature: bfloat16[M,K], bfloat16[N,K] -> bfloat16[M,N]
#include <hawkeye/blocks/gemm_sm90.h>

using namespace hawkeye;

namespace {

constexpr int kBand = 8;  // tune: 4, 8, 16
constexpr bool kDefer = true;
constexpr bool kReverse = true;
constexpr int kStagger = 0;
constexpr bool kStreamOut = true;
constexpr bool kBalance = true;
constexpr int kGap = 0;

struct Product : Gemm<GemmTuning{.band = kBand,
                                 .defer = kDefer,
                                 .reverse = kReverse,
                                 .stagger = kStagger,
                                 .stream_out = kStreamOut,
                                 .balance = kBalance,
                                 .store_gap = kGap}> {};

}  // namespace

extern "C" int hawkeye_run(const hawkeye_call* call) {
  if (!has_arity(call, 2, 1)) return HAWKEYE_UNSUPPORTED;
  const hawkeye_tensor &a = call->in[0], &w = call->in[1], &out = call->out[0];
  const int64_t m = a.shape[0], n = w.shape[0], k = a.shape[1];
  Product op;
  if (!has_shape(a, HAWKEYE_BF16, {m, k}) || !has_shape(w, HAWKEYE_BF16, {n, k}) ||
      !has_shape(out, HAWKEYE_BF16, {m, n}) || !op.describe(a.data, w.data, out.data, m, n, k)) {
    return HAWKEYE_UNSUPPORTED;
  }
  return launch_gemm(op, call);
}
