// Softmax over the last axis on Hopper, for widths that are a multiple of 8, up to 262,144.
// signature: bfloat16[...,N] -> bfloat16[...,N]
//
// The op is bound by memory, and a vocabulary-sized row is too large for one SM, so the usual
// kernel reads it two or three times. Here a cluster holds the row in its registers, and its blocks
// swap their maxima and sums through distributed shared memory: one read and one write.
// Several small blocks share an SM, so that some load while others reduce or store.
#include <hawkeye/blocks/softmax_cluster.h>

namespace {

constexpr int kVectors = 8;          // tune: 8, 16
constexpr int kThreads = 128;        // tune: 128, 256
constexpr int kMaxCluster = 16;      // tune: 8, 16
constexpr int kSpareRegisters = 16;  // tune: 16, 32

using Share = hawkeye::RowShare<kVectors, 4>;
constexpr int kRegisters = 4 * kVectors + kSpareRegisters;

}  // namespace

extern "C" int hawkeye_run(const hawkeye_call* call) {
  if (!hawkeye::softmax::serves(call)) return HAWKEYE_UNSUPPORTED;
  return hawkeye::softmax::run_in_clusters<Share, kThreads, kMaxCluster, kRegisters>(call);
}
