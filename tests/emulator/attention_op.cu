// One use of the attention family, for attention_cases.py, which defines the macros.
// (queries [B, H, T, D], keys and values in one tensor [B, S, 2, G, D], extra) -> [B, T, H, D].
#include <hawkeye/attention/attention.h>
#include <hawkeye/call.h>

namespace {

using namespace hawkeye::families;

struct Op : attention::Hooks<ELEMENT, HEAD_SIZE> {
  const EXTRA* extra;
  int64_t queries, keys;
  HOOKS
};

constexpr attention::Tuning kTuning{TUNING};

attention::Problem problem_of(const hawkeye_call* call) {
  const int64_t *q = call->in[0].shape, *kv = call->in[1].shape;
  const int64_t h = q[1], t = q[2], s = kv[1], g = kv[3], d = HEAD_SIZE;
  const auto* keys = hawkeye::data<ELEMENT>(call->in[1]);
  return {.batch = q[0],
          .heads = h,
          .key_heads = g,
          .queries = t,
          .keys = s,
          .scale = 1 / sqrtf(d),
          .q = {call->in[0].data, h * t * d, t * d, d},
          .k = {keys, kv[0] == 1 ? 0 : 2 * s * g * d, d, 2 * g * d},
          .v = {keys + g * d, kv[0] == 1 ? 0 : 2 * s * g * d, d, 2 * g * d},
          .out = {call->out[0].data, t * h * d, d, h * d}};
}

}  // namespace

extern "C" size_t hawkeye_workspace(const hawkeye_call* call) {
  return attention::workspace<Op, kTuning>(problem_of(call));
}

extern "C" int hawkeye_run(const hawkeye_call* call) {
  const attention::Problem problem = problem_of(call);
  const Op op{
      .extra = hawkeye::data<EXTRA>(call->in[2]), .queries = problem.queries, .keys = problem.keys};
  return attention::run<kTuning>(op, problem, call, call->workspace);
}
