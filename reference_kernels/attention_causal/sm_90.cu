// Causal attention on Hopper, for any batch, head count and length, and head dimensions 64 and 128.
// signature: bfloat16[B,H,T,D], bfloat16[B,H,T,D], bfloat16[B,H,T,D] -> bfloat16[B,H,T,D]
//
// The attention family with no hook. Persistent blocks claim tiles of queries, longest first. TMA
// streams keys and values, from the diagonal backwards. Warpgroups take turns on the tensor cores,
// and each does its softmax in the others' turns. That softmax takes no running maximum
// (attention/softmax.h), which makes it short enough to hide.
//
// Backward, blocks claim tiles of keys and stream queries (attention/sm90/backward/mainloop.h).
#include <hawkeye/attention/backward.h>
#include <hawkeye/attention/jobs.h>
#include <hawkeye/hooks/gradients.h>

namespace {

using namespace hawkeye;
using namespace hawkeye::families;

constexpr int kSectionJobs = 256;  // tune: 128, 256, 512
constexpr attention::Tuning kTuning{.section_jobs = kSectionJobs};

constexpr int kQuerySums = 0;              // tune: 0, 1, 2
constexpr int kBackwardSectionJobs = 256;  // tune: 128, 256, 512
constexpr int kBackwardStages = 3;         // tune: 2, 3
constexpr bool kStartsValuesEarly = true;  // tune: false, true
constexpr bool kRoundsApart = false;       // tune: false, true
constexpr attention::BackwardTuning kBackwardTuning{.query_sums = attention::QuerySums{kQuerySums},
                                                    .section_jobs = kBackwardSectionJobs,
                                                    .stages = kBackwardStages,
                                                    .starts_values_early = kStartsValuesEarly,
                                                    .rounds_apart = kRoundsApart};

template <int kDim, bool kSaves>
struct Causal : attention::Hooks<bf16, kDim> {
  static constexpr bool kCausal = true, kSavesLogSums = kSaves;
};

/// Calls `use(hooks, problem)`, if the call is one of this kernel's.
template <bool kSaves>
int64_t with_problem(const hawkeye_call* call, const void* saved, int64_t otherwise, auto use) {
  const flash::Sizes sizes(call, 3, 2);
  if (sizes.dim == 0) return otherwise;
  attention::Problem problem = sizes.problem(call);
  problem.log_sums = saved;
  return sizes.dim == 64 ? use(Causal<64, kSaves>{}, problem) : use(Causal<128, kSaves>{}, problem);
}

template <bool kSaves>
int attend(const hawkeye_call* call, void* saved) {
  return with_problem<kSaves>(call, saved, HAWKEYE_UNSUPPORTED, [&](auto hooks, auto problem) {
    return attention::run<kTuning>(hooks, problem, call, call->workspace);
  });
}

}  // namespace

extern "C" size_t hawkeye_workspace(const hawkeye_call*) { return attention::kUnmaskedWorkspace; }
extern "C" int hawkeye_run(const hawkeye_call* call) { return attend<false>(call, nullptr); }

extern "C" hawkeye_saving hawkeye_saves(const hawkeye_call* call) {
  const flash::Sizes sizes(call, 3, 2);
  return {.in = 0b111,
          .out = 0b1,
          .bytes = sizeof(attention::LogSum) * sizes.batch * sizes.heads * sizes.steps};
}

extern "C" int hawkeye_forward(const hawkeye_call* call, void* saved) {
  return attend<true>(call, saved);
}

extern "C" size_t hawkeye_backward_workspace(const hawkeye_call* call) {
  return with_problem<true>(call, nullptr, 0, [](auto hooks, auto problem) {
    return attention::workspace<decltype(hooks), kBackwardTuning>({.forward = problem});
  });
}

extern "C" int hawkeye_backward(const hawkeye_call* call, const hawkeye_gradients* gradients) {
  const auto run = [&](auto hooks, attention::Problem problem) {
    const auto like_q = [&](const void* data) {
      attention::Strided tensor = problem.q;
      tensor.data = data;
      return tensor;
    };
    const auto of_input = [&](int i) { return like_q(wanted_gradient(gradients, i)); };
    const attention::BackwardProblem backward{problem, like_q(gradients->grad_out[0].data),
                                              of_input(0), of_input(1), of_input(2)};
    return attention::run<kBackwardTuning>(hooks, backward, call, call->workspace);
  };
  return with_problem<true>(call, gradients->saved, HAWKEYE_UNSUPPORTED, run);
}
