// Forgetting Attention on Ampere, for any batch, length and head count, and head dimensions 64 and
// 128.
// Verified on Hopper: it has not run on Ampere, and its knobs are not tuned.
// signature: bfloat16[B,T,H,D], bfloat16[B,T,H,D], bfloat16[B,T,H,D], float32[B,T,H] -> bfloat16[B,T,H,D]
//
// As on Hopper, a short first kernel turns the gates into a bias per key and a bound on the logits
// (attention/forget_gates.h). Causal attention (attention/sm80/mainloop.h) then adds that bias, and
// stops where the bound proves that all older keys have decayed away.
#include <hawkeye/attention/gate_summary.h>
#include <hawkeye/attention/sm80/mainloop.h>

namespace {

using namespace hawkeye;

constexpr int kWarpRows = 32;        // tune: 16, 32
constexpr int kSectionJobs = 256;    // tune: 128, 256, 512
constexpr int kDecayToMeasure = 80;  // tune: 50, 80, 120

}  // namespace

extern "C" size_t hawkeye_workspace(const hawkeye_call* call) {
  return flash::GateWorkspace::bytes(flash::gated_sizes(call));
}

extern "C" int hawkeye_run(const hawkeye_call* call) {
  const flash::Sizes sizes = flash::gated_sizes(call);
  if (sizes.dim == 0) return HAWKEYE_UNSUPPORTED;
  if (const int error = flash::launch_gate_summary(call, sizes, kDecayToMeasure)) return error;
  const flash::GateWorkspace workspace(call, sizes);
  return flash::launch_mma_attention<true, kWarpRows>(call, sizes, kSectionJobs, workspace.gates);
}
