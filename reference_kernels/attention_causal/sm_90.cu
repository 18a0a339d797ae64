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

constexpr int kKeyStages = 2;             // tune: 2, 3
constexpr int kValueStages = 2;           // tune: 2, 3
constexpr int kClaimAhead = 2;            // tune: 1, 2, 4
constexpr int kSectionJobs = 256;         // tune: 128, 256, 512
constexpr bool kEarly = true;             // tune: false, true
constexpr int kEarlyFragments = 3;        // tune: 2, 3, 4
constexpr bool kLateWait = true;          // tune: false, true
constexpr bool kStagger = true;           // tune: false, true
constexpr int kTurn = 0;                  // tune: 0, 1, 2
constexpr bool kQueryInRegisters = true;  // tune: false, true

template <int kHeadDim>
struct Config {
  static constexpr int kDim = kHeadDim;
  static constexpr bool kGated = false;
  static constexpr int kKeyStages = ::kKeyStages * 128 / kDim;
  static constexpr int kValueStages = ::kValueStages * 128 / kDim;
  static constexpr int kClaimAhead = ::kClaimAhead;
  static constexpr int kSectionJobs = ::kSectionJobs;
  static constexpr bool kEarly = ::kEarly;
  static constexpr auto kEarlyFragments = ::kEarlyFragments;
  static constexpr auto kLateWait = ::kLateWait;
  static constexpr auto kStagger = ::kStagger;
  static constexpr int kTurn = ::kTurn;
  static constexpr bool kQueryInRegisters = ::kQueryInRegisters;
};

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
  return sizes.dim == 64 ? flash::launch_attention<Config<64>>(call, sizes, claimed, nullptr)
                         : flash::launch_attention<Config<128>>(call, sizes, claimed, nullptr);
}
