// A plain CUDA kernel for gelu_bias.py, to show the interface. Check and time it with
//   hawkeye eval examples/gelu_bias.py examples/gelu_bias.cu
#include <hawkeye/call.h>

namespace {

// A knob: the tuner may replace the value with any of those listed.
constexpr int kThreads = 256;  // tune: 128, 256, 512

// One block per row.
__global__ void gelu_bias(const float* x, const float* bias, float* y, int64_t width) {
  const int64_t row = blockIdx.x * width;
  for (int64_t i = threadIdx.x; i < width; i += kThreads) {
    const float sum = x[row + i] + bias[i];
    const float u = 0.7978845608F * (sum + 0.044715F * sum * sum * sum);
    y[row + i] = sum / (1.0F + expf(-2.0F * u));  // sum (1 + tanh(u)) / 2
  }
}

}  // namespace

// The one function that a kernel must define. It runs on the host; `data` points to the GPU.
int hawkeye_run(const hawkeye_call* call) {
  // `in` holds forward's tensors, then the module's parameters; `hawkeye inspect` lists them.
  // Decline whatever the kernel cannot serve.
  if (!hawkeye::has_arity(call, 2, 1)) return HAWKEYE_UNSUPPORTED;
  const hawkeye_tensor &x = call->in[0], &bias = call->in[1], &y = call->out[0];
  const bool supported = hawkeye::is(x, HAWKEYE_F32, 2) && hawkeye::is(bias, HAWKEYE_F32, 1) &&
                         y.dtype == HAWKEYE_F32 && hawkeye::same_shape(x, y) &&
                         bias.shape[0] == x.shape[1] && x.shape[0] <= INT32_MAX;
  if (!supported) return HAWKEYE_UNSUPPORTED;
  if (x.shape[0] == 0) return HAWKEYE_OK;

  // Launch on the call's stream, and neither allocate nor wait. For scratch memory, define
  // hawkeye_workspace and use call->workspace.
  const auto rows = static_cast<unsigned>(x.shape[0]);
  gelu_bias<<<rows, kThreads, 0, static_cast<cudaStream_t>(call->stream)>>>(
      hawkeye::data<float>(x), hawkeye::data<float>(bias), hawkeye::data<float>(y), x.shape[1]);
  return cudaGetLastError();  // cudaSuccess is HAWKEYE_OK
}
