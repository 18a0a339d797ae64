// Forgetting Attention on Hopper, for any batch, length and head count, and head dimensions 64 and
// 128.
// signature: bfloat16[B,T,H,D], bfloat16[B,T,H,D], bfloat16[B,T,H,D], float32[B,T,H] -> bfloat16[B,T,H,D]
//
// A short first kernel turns the gates into a bias per key, and measures the norms that bound the
// logits. Then comes the attention family, with that bias as its hook. It walks back
// from the diagonal, and stops where the bound proves that all older keys have decayed away
// (attention/forget_gates.h).
#include <hawkeye/attention/attention.h>
#include <hawkeye/attention/gate_summary.h>

namespace {

using namespace hawkeye;
using namespace hawkeye::families;

constexpr int kSectionJobs = 256;    // tune: 128, 256, 512
constexpr int kDecayToMeasure = 80;  // tune: 50, 80, 120
constexpr attention::Tuning kTuning{.section_jobs = kSectionJobs};

template <int kDim>
int attend(const hawkeye_call* call, const flash::Sizes& sizes) {
  const flash::GateWorkspace workspace(call, sizes);
  const flash::GatedHooks<kDim> hooks{
      .gates = workspace.gates, .heads = sizes.heads, .tiles = sizes.tiles()};
  return attention::run<kTuning>(hooks, sizes.problem(call), call, workspace.claimed);
}

}  // namespace

extern "C" size_t hawkeye_workspace(const hawkeye_call* call) {
  return flash::GateWorkspace::bytes(flash::gated_sizes(call));
}

extern "C" int hawkeye_run(const hawkeye_call* call) {
  const flash::Sizes sizes = flash::gated_sizes(call);
  if (sizes.dim == 0) return HAWKEYE_UNSUPPORTED;
  if (const int error = flash::launch_gate_summary(call, sizes, kDecayToMeasure)) return error;
  return sizes.dim == 64 ? attend<64>(call, sizes) : attend<128>(call, sizes);
}
