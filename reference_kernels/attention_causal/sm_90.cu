// Causal attention on Hopper, for any batch, head count and length, and head dimensions 64 and 128.
// signature: bfloat16[B,H,T,D], bfloat16[B,H,T,D], bfloat16[B,H,T,D] -> bfloat16[B,H,T,D]
//
// The attention family with no hook. Persistent blocks claim tiles of queries, longest first. TMA
// streams keys and values, from the diagonal backwards. Warpgroups take turns on the tensor cores,
// and each does its softmax in the others' turns. That softmax takes no running maximum
// (attention/softmax.h), which makes it short enough to hide.
#include <hawkeye/attention/attention.h>
#include <hawkeye/attention/jobs.h>

namespace {

using namespace hawkeye;
using namespace hawkeye::families;

constexpr int kSectionJobs = 256;  // tune: 128, 256, 512
constexpr attention::Tuning kTuning{.section_jobs = kSectionJobs};

template <int kDim>
struct Causal : attention::Hooks<bf16, kDim> {
  static constexpr bool kCausal = true;
};

}  // namespace

extern "C" size_t hawkeye_workspace(const hawkeye_call*) { return attention::kUnmaskedWorkspace; }

extern "C" int hawkeye_run(const hawkeye_call* call) {
  const flash::Sizes sizes(call, 3, 2);
  if (sizes.dim == 0) return HAWKEYE_UNSUPPORTED;
  const auto run = [&](auto hooks) {
    return attention::run<kTuning>(hooks, sizes.problem(call), call, call->workspace);
  };
  return sizes.dim == 64 ? run(Causal<64>{}) : run(Causal<128>{});
}
