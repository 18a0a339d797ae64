// Bottleneck: a row's maximum and sum each climb a tree in shared memory, with a block-wide barrier
// at each level.
// Counter: many shared-memory loads a row.
#include <hawkeye/call.h>
#include <hawkeye/cuda/launch.h>

using namespace hawkeye;

// One block a row, one thread a column.
constexpr int kColumns = 256;

// Every thread gets the result. Each instantiation has shared memory of its own.
template <typename Combine>
__device__ float block_reduce(float value, Combine combine) {
  __shared__ float partial[kColumns];
  partial[threadIdx.x] = value;
  __syncthreads();
  for (unsigned half = kColumns / 2; half > 0; half /= 2) {
    if (threadIdx.x < half) {
      partial[threadIdx.x] = combine(partial[threadIdx.x], partial[threadIdx.x + half]);
    }
    __syncthreads();
  }
  return partial[0];
}

__global__ void softmax(const float* x, float* out) {
  const size_t i = size_t{blockIdx.x} * kColumns + threadIdx.x;
  const float value = x[i];
  const float weight =
      __expf(value - block_reduce(value, [](float a, float b) { return fmaxf(a, b); }));
  out[i] = __fdividef(weight, block_reduce(weight, [](float a, float b) { return a + b; }));
}

int hawkeye_run(const hawkeye_call* call) {
  if (!has_arity(call, 1, 1)) return HAWKEYE_UNSUPPORTED;
  const hawkeye_tensor &x = call->in[0], &out = call->out[0];
  if (!is(x, HAWKEYE_F32, 2) || x.shape[1] != kColumns || out.dtype != x.dtype ||
      !same_shape(x, out)) {
    return HAWKEYE_UNSUPPORTED;
  }
  return launch(softmax, {unsigned(x.shape[0]), kColumns}, call, data<float>(x), data<float>(out));
}
