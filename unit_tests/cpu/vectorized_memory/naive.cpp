// Bound by narrow accesses: each load and store uses 4 bytes of a cache line, and the next is a row
// away, so the compiler cannot widen them. The machine code has only scalar adds.
#include <hawkeye/call.h>
#include <hawkeye/cpu/simd.h>

using namespace hawkeye;

int hawkeye_run(const hawkeye_call* call) {
  if (!has_arity(call, 1, 1)) return HAWKEYE_UNSUPPORTED;
  const hawkeye_tensor &x = call->in[0], &y = call->out[0];
  if (!is(x, HAWKEYE_F32, 3) || !is(y, HAWKEYE_F32, 3) || !same_shape(x, y))
    return HAWKEYE_UNSUPPORTED;
  const int64_t steps = x.shape[1], channels = x.shape[2];

  for (int64_t batch = 0; batch < x.shape[0]; ++batch) {
    const float* in = data<float>(x) + batch * steps * channels;
    float* out = data<float>(y) + batch * steps * channels;
    int64_t c = 0;
    for (; c < channels; ++c) {
      float sum = 0;
      for (int64_t t = 0; t < steps; ++t) {
        sum += in[t * channels + c];
        out[t * channels + c] = sum;
      }
    }
  }
  return HAWKEYE_OK;
}
