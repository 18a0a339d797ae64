// Softmax over the last axis on Blackwell, for widths that are a multiple of 8, up to 262,144.
// Compiled only: it has not run on this chip, and its knobs are not tuned.
// signature: bfloat16[...,N] -> bfloat16[...,N]
//
// Hopper's design: a cluster holds a row in its registers, for one read and one write. Blackwell
// adds 32-byte loads and stores, which serve every width that keeps rows aligned for them.
#include <hawkeye/rows/sm90/softmax_cluster.h>

namespace {

constexpr int kHeldWords = 32;  // tune: 16, 32, 64
constexpr int kThreads = 256;   // tune: 128, 256, 512

template <int kWords>
int run(const hawkeye_call* call) {
  using Share = hawkeye::RowShare<kHeldWords / kWords, kWords>;
  return hawkeye::softmax::run_in_clusters<Share, kThreads, 8, kHeldWords + 32>(call);
}

}  // namespace

extern "C" int hawkeye_run(const hawkeye_call* call) {
  if (!hawkeye::softmax::serves(call)) return HAWKEYE_UNSUPPORTED;
  return hawkeye::row_width(call->in[0]) % 16 == 0 ? run<8>(call) : run<4>(call);
}
