// Causal attention on Hopper, for any batch, head count and length, and head dimensions 64 and 128.
// signature: bfloat16[B,H,T,D], bfloat16[B,H,T,D], bfloat16[B,H,T,D] -> bfloat16[B,H,T,D]
//
// Persistent blocks claim tiles of 128 queries, longest first. TMA streams keys and values, from
// the diagonal backwards. Two warpgroups take turns on the tensor cores, and each does its softmax
// in the other's turn. That softmax takes no running maximum (blocks/flash_softmax.h), which makes
// it short enough to hide.
#include <hawkeye/blocks/flash_sm90.h>

namespace {

using namespace hawkeye;

constexpr int kKeyBuffers = 2;     // tune: 2, 3
constexpr int kSectionJobs = 256;  // tune: 128, 256, 512

// A kernel and not a memset, because the next kernel can overlap it.
__global__ void reset_jobs(unsigned* claimed) {
  grid_launch_dependents();
  *claimed = 0;
}

}  // namespace

extern "C" size_t hawkeye_workspace(const hawkeye_call*) { return sizeof(unsigned); }

extern "C" int hawkeye_run(const hawkeye_call* call) {
  const flash::Sizes sizes(call, 3, 2);
  if (sizes.dim == 0) return HAWKEYE_UNSUPPORTED;
  auto* claimed = static_cast<unsigned*>(call->workspace);
  if (const int error = launch(reset_jobs, {.grid = 1, .block = 1}, call, claimed)) return error;
  return flash::launch_attention<false, kKeyBuffers>(call, sizes, {sizes, kSectionJobs, nullptr},
                                                     claimed);
}
