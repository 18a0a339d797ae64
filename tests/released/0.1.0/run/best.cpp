#include <hawkeye/call.h>

int hawkeye_run(const hawkeye_call* call) {
  const float* x = hawkeye::data<float>(call->in[0]);
  float* y = hawkeye::data<float>(call->out[0]);
  for (int64_t i = 0; i < call->in[0].shape[0]; ++i) y[i] = x[i] * 3 + 1;
  return HAWKEYE_OK;
}
