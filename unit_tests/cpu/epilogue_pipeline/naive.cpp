// Bound by memory traffic: the product, the bias, the activation and the scale each write a tensor
// of their own, as in eager PyTorch. Cache misses show it.
#include <hawkeye/call.h>
#include <hawkeye/cpu/simd.h>

using namespace hawkeye;

size_t hawkeye_workspace(const hawkeye_call* call) {
  return call->n_out == 1 ? 3 * element_count(call->out[0]) * sizeof(float) : 0;
}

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
  float* product = static_cast<float*>(call->workspace);
  float* biased = product + rows * width;
  float* active = biased + rows * width;
  sweep(product, [=](auto i, auto j) { return a[i] * load(b + j); });
  sweep(biased, [=](auto i, auto j) { return load(product + i * width + j) + load(bias + j); });
  sweep(active, [=](auto i, auto j) { return relu(load(biased + i * width + j)); });
  sweep(y, [=](auto i, auto j) { return load(active + i * width + j) * load(scale + j); });
  return HAWKEYE_OK;
}
