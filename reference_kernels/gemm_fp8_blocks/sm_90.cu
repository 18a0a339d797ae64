// FP8 matrix product with a scale for each 1 x 128 of A and each 128 x 128 of W. The scales change
// with every step of the main loop, so it has its own (product/sm90/block_scaled.h).
// signature: float8_e4m3fn[M,K], float32[M,S], float8_e4m3fn[N,K], float32[_,S] -> bfloat16[M,N]
#include <hawkeye/product/sm90/block_scaled.h>
#include <hawkeye/shapes.h>

using namespace hawkeye;
using namespace hawkeye::families;

namespace {

constexpr int kBand = 8;         // tune: 4, 8, 16
constexpr bool kInTurns = true;  // tune: false, true
constexpr product::Tuning kTuning{.band = kBand, .split = false, .width = 256};

}  // namespace

extern "C" int hawkeye_run(const hawkeye_call* call) {
  using product::sm90::kScaleBlock;
  if (!has_arity(call, 4, 1)) return HAWKEYE_UNSUPPORTED;
  const hawkeye_tensor &a = call->in[0], &w = call->in[2], &out = call->out[0];
  const int64_t m = a.shape[0], n = w.shape[0], k = a.shape[1], steps = ceil_div(k, kScaleBlock);
  if (!has_shape(a, HAWKEYE_F8_E4M3, {m, k}) || !has_shape(call->in[1], HAWKEYE_F32, {m, steps}) ||
      !has_shape(w, HAWKEYE_F8_E4M3, {n, k}) ||
      !has_shape(call->in[3], HAWKEYE_F32, {ceil_div(n, kScaleBlock), steps}) ||
      !has_shape(out, HAWKEYE_BF16, {m, n})) {
    return HAWKEYE_UNSUPPORTED;
  }
  const product::Problem problem{.rows = m,
                                 .columns = n,
                                 .depth = k,
                                 .a = {a.data, k},
                                 .w = {{w.data, k}},
                                 .results = {out.data}};
  return product::sm90::run_block_scaled<kTuning, kInTurns>(
      product::Hooks<e4m3>{}, problem, {data<float>(call->in[1]), data<float>(call->in[3])}, call);
}
