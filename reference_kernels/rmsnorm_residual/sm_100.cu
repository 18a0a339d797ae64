// Residual add and RMSNorm on Blackwell, for widths that are a multiple of 8, up to 16,384.
// Compiled only: it has not run on this chip, and its knobs are not tuned.
// signature: bfloat16[...,N], bfloat16[...,N], bfloat16[N] -> bfloat16[...,N], bfloat16[...,N]
//
// Hopper's design: one pass, with each row in registers. Blackwell adds 32-byte loads and stores,
// which serve every width that keeps rows aligned for them.
#include <hawkeye/rows/cuda/rmsnorm.h>

namespace {

constexpr int kHeldWords = 16;  // tune: 8, 16, 32

template <int kWords>
using Share = hawkeye::RowShare<kHeldWords / kWords, kWords>;

}  // namespace

extern "C" int hawkeye_run(const hawkeye_call* call) {
  using namespace hawkeye;
  if (!rmsnorm::serves(call)) return HAWKEYE_UNSUPPORTED;
  const bool aligned = row_width(call->in[0]) % 16 == 0;
  return aligned ? rmsnorm::run<Share<8>>(call) : rmsnorm::run<Share<4>>(call);
}
