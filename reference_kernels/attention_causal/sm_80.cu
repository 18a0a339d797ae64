// Causal attention on Ampere, for any batch, head count and length, and head dimensions 64 and 128.
// Verified on Hopper: it has not run on Ampere, and its knobs are not tuned.
// signature: bfloat16[B,H,T,D], bfloat16[B,H,T,D], bfloat16[B,H,T,D] -> bfloat16[B,H,T,D]
//
// A block takes 128 queries, longest jobs first, and walks back from the diagonal with mma.sync.
// cp.async fetches the values during Q K^T, and the next keys during P V. The softmax is Hopper's,
// with no running maximum. With 32 rows a warp, each fragment of K or V feeds two products, which
// keeps shared memory from being the limit.
#include <hawkeye/attention/sm80/mainloop.h>

constexpr int kWarpRows = 32;      // tune: 16, 32
constexpr int kSectionJobs = 256;  // tune: 128, 256, 512

extern "C" int hawkeye_run(const hawkeye_call* call) {
  using namespace hawkeye;
  const flash::Sizes sizes(call, 3, 2);
  if (sizes.dim == 0) return HAWKEYE_UNSUPPORTED;
  return flash::launch_mma_attention<false, kWarpRows>(call, sizes, kSectionJobs, nullptr);
}
