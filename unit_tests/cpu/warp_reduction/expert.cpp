// Each lane keeps a partial sum in a register, and shuffles join the lanes once per row. The
// machine code has packed adds.
#include <hawkeye/call.h>
#include <hawkeye/cpu/simd.h>

using namespace hawkeye;

int hawkeye_run(const hawkeye_call* call) {
  if (!has_arity(call, 1, 1)) return HAWKEYE_UNSUPPORTED;
  const hawkeye_tensor &x = call->in[0], &y = call->out[0];
  if (!is(x, HAWKEYE_F32, 2) || !is(y, HAWKEYE_F32, 1) || y.shape[0] != x.shape[0])
    return HAWKEYE_UNSUPPORTED;
  const int64_t width = x.shape[1];

  for (int64_t row = 0; row < x.shape[0]; ++row) {
    const float* in = data<float>(x) + row * width;
    int64_t i = 0;
    Floats partial = {};
    for (; i + kLanes <= width; i += kLanes) partial += load(in + i);
    float sum = lane_sum(partial);
    for (; i < width; ++i) sum += in[i];
    data<float>(y)[row] = sum;
  }
  return HAWKEYE_OK;
}
