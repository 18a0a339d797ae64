// A plain CPU kernel for gelu_bias.py, to show the interface. Check and time it with
//   hawkeye eval examples/gelu_bias.py examples/gelu_bias.cpp --arch cpu
#include <hawkeye/call.h>
#include <math.h>

namespace {

// x (1 + tanh(u)) / 2 equals x / (1 + exp(-2u)), which loses no digits where tanh nears -1.
float gelu(float x) {
  const float u = 0.7978845608F * (x + 0.044715F * x * x * x);
  return x / (1.0F + expf(-2.0F * u));
}

}  // namespace

// The one function that a kernel must define.
int hawkeye_run(const hawkeye_call* call) {
  using namespace hawkeye;

  // `in` holds forward's tensors, then the module's parameters; `hawkeye inspect` lists them.
  // Decline whatever the kernel cannot serve.
  if (!has_arity(call, 2, 1)) return HAWKEYE_UNSUPPORTED;
  const hawkeye_tensor &x = call->in[0], &bias = call->in[1], &y = call->out[0];
  if (!is(x, HAWKEYE_F32, 2) || !is(bias, HAWKEYE_F32, 1) || !is(y, HAWKEYE_F32, 2) ||
      !same_shape(x, y) || bias.shape[0] != x.shape[1]) {
    return HAWKEYE_UNSUPPORTED;
  }

  // Tensors are dense and row-major. The output exists already, and every element must be written.
  const int64_t rows = x.shape[0], width = x.shape[1];
#pragma omp parallel for
  for (int64_t row = 0; row < rows; ++row) {
    const float* in = data<float>(x) + row * width;
    float* out = data<float>(y) + row * width;
    for (int64_t i = 0; i < width; ++i) out[i] = gelu(in[i] + data<float>(bias)[i]);
  }
  return HAWKEYE_OK;
}
