// BF16 matrix product: the product family (product/hooks.h) with no hook changed.
// signature: bfloat16[M,K], bfloat16[N,K] -> bfloat16[M,N]
#include <hawkeye/product/product.h>

using namespace hawkeye;
using namespace hawkeye::families;

namespace {

constexpr int kBand = 8;       // tune: 4, 8, 16
constexpr bool kSplit = true;  // tune: false, true
constexpr int kCluster = 2;    // tune: 1, 2
constexpr product::Tuning kTuning{.band = kBand, .split = kSplit, .cluster = kCluster};

using Plain = product::Hooks<bf16>;

// Empty, and so declined, if the call is another op's.
product::Problem problem_of(const hawkeye_call* call) {
  if (!has_arity(call, 2, 1)) return {};
  const hawkeye_tensor &a = call->in[0], &w = call->in[1], &out = call->out[0];
  const int64_t m = a.shape[0], n = w.shape[0], k = a.shape[1];
  if (!has_shape(a, HAWKEYE_BF16, {m, k}) || !has_shape(w, HAWKEYE_BF16, {n, k}) ||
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
  return product::workspace<Plain, kTuning>(problem_of(call));
}

extern "C" int hawkeye_run(const hawkeye_call* call) {
  return product::run<kTuning>(Plain{}, problem_of(call), call, call->workspace);
}
