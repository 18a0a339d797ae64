// Bias, activation and scale are applied while the product is in a register, so the output is
// written once and never read. Cache misses show it.
#include <hawkeye/call.h>
#include <hawkeye/cpu/simd.h>

using namespace hawkeye;

int hawkeye_run(const hawkeye_call* call) {
  if (!has_arity(call, 4, 1) || !is(call->out[0], HAWKEYE_F32, 2)) return HAWKEYE_UNSUPPORTED;
  const int64_t rows = call->out[0].shape[0], width = call->out[0].shape[1];
  if (width % kLanes != 0) return HAWKEYE_UNSUPPORTED;
  for (int i = 0; i < 4; ++i) {
    if (!is(call->in[i], HAWKEYE_F32, 1) || call->in[i].shape[0] != (i == 0 ? rows : width))
      return HAWKEYE_UNSUPPORTED;
  }
  const float *a = data<float>(call->in[0]), *b = data<float>(call->in[1]);
  const float *bias = data<float>(call->in[2]), *scale = data<float>(call->in[3]);
  float* y = data<float>(call->out[0]);

  const auto sweep = [=](float* to, auto compute) {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < width; j += kLanes) store(to + i * width + j, compute(i, j));
    }
  };
  const auto relu = [](Floats x) { return x < 0 ? Floats{} : x; };
  sweep(y, [=](auto i, auto j) {
    return relu(a[i] * load(b + j) + load(bias + j)) * load(scale + j);
  });
  return HAWKEYE_OK;
}
