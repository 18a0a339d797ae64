// Forgetting Attention on Hopper, for any batch, length and head count, and head dimensions 64 and
// 128.
// signature: bfloat16[B,T,H,D], bfloat16[B,T,H,D], bfloat16[B,T,H,D], float32[B,T,H] -> bfloat16[B,T,H,D]
//
// A short first kernel turns the gates into a bias per key, and measures the norms that bound the
// logits. The second is causal attention (blocks/flash_sm90.h) with that bias. It walks back from
// the diagonal, and stops where the bound proves that all older keys have decayed away
// (blocks/forget_gates.h).
#include <hawkeye/blocks/flash_gates.h>
#include <hawkeye/blocks/flash_sm90.h>

namespace {

using namespace hawkeye;

constexpr int kKeyBuffers = 2;       // tune: 2, 3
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
  const flash::JobList jobs(sizes, kSectionJobs, workspace.gates);
  return flash::launch_attention<true, kKeyBuffers>(call, sizes, jobs, workspace.claimed);
}
