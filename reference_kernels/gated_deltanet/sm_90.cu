// Gated DeltaNet: the scan family (scan/hooks.h) under the delta rule, with a decay for each step.
// It also serves the op that takes a first state, returns the last, or both, as [B, H, key, value].
// signature: bfloat16[B,T,H,D], bfloat16[B,T,H,D], bfloat16[B,T,H,D], float32[B,T,H], bfloat16[B,T,H] -> bfloat16[B,T,H,D]
// signature: bfloat16[B,T,H,D], bfloat16[B,T,H,D], bfloat16[B,T,H,D], float32[B,T,H], bfloat16[B,T,H] -> bfloat16[B,T,H,D], float32[B,H,D,D]
// signature: bfloat16[B,T,H,D], bfloat16[B,T,H,D], bfloat16[B,T,H,D], float32[B,T,H], bfloat16[B,T,H], float32[B,H,D,D] -> bfloat16[B,T,H,D]
// signature: bfloat16[B,T,H,D], bfloat16[B,T,H,D], bfloat16[B,T,H,D], float32[B,T,H], bfloat16[B,T,H], float32[B,H,D,D] -> bfloat16[B,T,H,D], float32[B,H,D,D]
#include <hawkeye/scan/sm90/launch.h>

using namespace hawkeye;
using namespace hawkeye::families;

namespace {

constexpr bool kMulticast = true;  // tune: false, true
constexpr int kFirstPercent = 72;  // tune: 72, 80, 100
constexpr scan::Tuning kTuning{.multicast = kMulticast, .first_percent = kFirstPercent};
constexpr scan::Tuning kSaving = scan::with_exact_state(kTuning);

struct GatedDeltaNet {
  const float* g;
  const bf16* beta;

  HAWKEYE_HOOK float log_decay(scan::At at) const { return read(g + at.place); }
  HAWKEYE_HOOK float strength(scan::At at) const { return read(beta + at.place); }
};

}  // namespace

extern "C" size_t hawkeye_workspace(const hawkeye_call* call) {
  const scan::Problem problem = scan::problem_of(call);
  return call->n_out == 2 ? scan::workspace<GatedDeltaNet, kSaving>(problem)
                          : scan::workspace<GatedDeltaNet, kTuning>(problem);
}

extern "C" int hawkeye_run(const hawkeye_call* call) {
  scan::Problem problem = scan::problem_of(call);
  const int64_t b = problem.batch, t = problem.steps, h = problem.heads, d = problem.size;
  const bool resumes = call->n_in == 6, saves = call->n_out == 2;
  if (!has_arity(call, 5 + resumes, 1 + saves) || !has_shape(call->in[3], HAWKEYE_F32, {b, t, h}) ||
      !has_shape(call->in[4], HAWKEYE_BF16, {b, t, h}) ||
      (resumes && !has_shape(call->in[5], HAWKEYE_F32, {b, h, d, d})) ||
      (saves && !has_shape(call->out[1], HAWKEYE_F32, {b, h, d, d}))) {
    return HAWKEYE_UNSUPPORTED;
  }
  if (resumes) problem.first_state = data<float>(call->in[5]);
  if (saves) problem.last_state = data<float>(call->out[1]);
  const GatedDeltaNet hooks{.g = data<float>(call->in[3]), .beta = data<bf16>(call->in[4])};
  return saves ? scan::run<kSaving>(hooks, problem, call, call->workspace)
               : scan::run<kTuning>(hooks, problem, call, call->workspace);
}
