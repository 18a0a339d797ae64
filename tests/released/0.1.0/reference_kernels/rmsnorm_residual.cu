// Residual add and RMSNorm on Hopper, for widths that are a multiple of 8, up to 16,384.
// signature: bfloat16[...,N], bfloat16[...,N], bfloat16[N] -> bfloat16[...,N], bfloat16[...,N]
//
// The op is bound by memory: two reads and two writes per value at the least. A block keeps the sum
// of one row in registers while it reduces the squares, and every load is issued before any is
// used.
#include <hawkeye/blocks/rmsnorm.h>

constexpr int kVectors = 2;  // tune: 2, 4, 8

extern "C" int hawkeye_run(const hawkeye_call* call) {
  using namespace hawkeye;
  if (!rmsnorm::serves(call)) return HAWKEYE_UNSUPPORTED;
  return rmsnorm::run<RowShare<kVectors, 4>>(call);
}
