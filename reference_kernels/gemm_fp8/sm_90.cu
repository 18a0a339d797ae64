// FP8 matrix product: the product family (product/hooks.h) on e4m3 wgmma, with the row scales in
// its hook. Sums stay in the FP8 unit's short accumulator unless they grow too fast for it; the
// main loop notices that, and computes those tiles again in short segments.
// signature: float8_e4m3fn[M,K], float32[M], float8_e4m3fn[N,K], float32[N] -> bfloat16[M,N]
#include <hawkeye/product/product.h>

using namespace hawkeye;
using namespace hawkeye::families;

namespace {

constexpr int kBand = 8;       // tune: 4, 8, 16
constexpr bool kSplit = true;  // tune: false, true
constexpr int kCluster = 2;    // tune: 1, 2
constexpr product::Tuning kTuning{.band = kBand, .split = kSplit, .cluster = kCluster};

struct Scaled : product::Hooks<e4m3> {
  const float *a_scale, *w_scale;

  HAWKEYE_HOOK float finish(auto& at, float sum) const {
    return sum * read(a_scale + at.row) * at.load(w_scale);
  }
};

// Empty, and so declined, if the call is another op's.
product::Problem problem_of(const hawkeye_call* call) {
  if (!has_arity(call, 4, 1)) return {};
  const hawkeye_tensor &a = call->in[0], &w = call->in[2], &out = call->out[0];
  const int64_t m = a.shape[0], n = w.shape[0], k = a.shape[1];
  if (!has_shape(a, HAWKEYE_F8_E4M3, {m, k}) || !has_shape(call->in[1], HAWKEYE_F32, {m}) ||
      !has_shape(w, HAWKEYE_F8_E4M3, {n, k}) || !has_shape(call->in[3], HAWKEYE_F32, {n}) ||
      !has_shape(out, HAWKEYE_BF16, {m, n})) {
    return {};
  }
  return {.rows = m,
          .columns = n,
          .depth = k,
          .a = {a.data, k},
          .w = {{w.data, k}},
          .results = {out.data}};
}

}  // namespace

extern "C" size_t hawkeye_workspace(const hawkeye_call* call) {
  return product::workspace<Scaled, kTuning>(problem_of(call));
}

extern "C" int hawkeye_run(const hawkeye_call* call) {
  if (!has_arity(call, 4, 1)) return HAWKEYE_UNSUPPORTED;
  const Scaled op{.a_scale = data<float>(call->in[1]), .w_scale = data<float>(call->in[3])};
  return product::run<kTuning>(op, problem_of(call), call, call->workspace);
}
