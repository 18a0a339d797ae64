// SwiGLU as one product with two weights (product/hooks.h). A tile has the same columns of both, so
// neither projection reaches memory. The SiLU runs while the tensor cores work on the next tile.
// signature: bfloat16[...,K], bfloat16[N,K], bfloat16[N,K] -> bfloat16[...,N]
#include <hawkeye/product/product.h>

using namespace hawkeye;
using namespace hawkeye::families;

namespace {

constexpr int kBand = 8;       // tune: 4, 8, 16
constexpr bool kSplit = true;  // tune: false, true
constexpr product::Tuning kTuning{.band = kBand, .split = kSplit};

struct SwiGlu : product::Hooks<bf16> {
  static constexpr int kWeights = 2;

  HAWKEYE_HOOK float finish(auto& /*at*/, float gate, float up) const {
    return math::silu(gate) * up;
  }
};

// Empty, and so declined, if the call is another op's.
product::Problem problem_of(const hawkeye_call* call) {
  if (!has_arity(call, 3, 1)) return {};
  const hawkeye_tensor &x = call->in[0], &gate = call->in[1], &up = call->in[2],
                       &out = call->out[0];
  const int64_t n = gate.shape[0], k = gate.shape[1];
  const int64_t m = row_count(x, HAWKEYE_BF16, k);
  if (!has_shape(gate, HAWKEYE_BF16, {n, k}) || !has_shape(up, HAWKEYE_BF16, {n, k}) ||
      row_count(out, HAWKEYE_BF16, n) != m) {
    return {};
  }
  return {.rows = m,
          .columns = n,
          .depth = k,
          .a = {x.data, k},
          .w = {{gate.data, k}, {up.data, k}},
          .results = {out.data}};
}

}  // namespace

extern "C" size_t hawkeye_workspace(const hawkeye_call* call) {
  return product::workspace<SwiGlu, kTuning>(problem_of(call));
}

extern "C" int hawkeye_run(const hawkeye_call* call) {
  return product::run<kTuning>(SwiGlu{}, problem_of(call), call, call->workspace);
}
