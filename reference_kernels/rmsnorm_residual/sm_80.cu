// Residual add and RMSNorm on Ampere, for widths that are a multiple of 8, up to 16,384.
// Verified and tuned on Hopper: it has not run on Ampere.
// signature: bfloat16[...,N], bfloat16[...,N], bfloat16[N] -> bfloat16[...,N], bfloat16[...,N]
//
// Hopper's design, which needs nothing that Ampere lacks: one pass, with each row in registers.
#include <hawkeye/rows/cuda/rmsnorm.h>

constexpr int kVectors = 2;  // tune: 2, 4, 8

extern "C" int hawkeye_run(const hawkeye_call* call) {
  using namespace hawkeye;
  if (!rmsnorm::serves(call)) return HAWKEYE_UNSUPPORTED;
  return rmsnorm::run<RowShare<kVectors, 4>>(call);
}
