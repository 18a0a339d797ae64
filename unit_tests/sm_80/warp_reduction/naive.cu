// Bottleneck: a row's sum climbs a tree in shared memory, with a block-wide barrier at each level.
// Counter: many shared-memory loads a row.
#include <hawkeye/call.h>
#include <hawkeye/cuda/launch.h>
#include <hawkeye/cuda/warp.h>

using namespace hawkeye;

// One block a row, one thread a column.
constexpr int kColumns = 256;
constexpr float kEpsilon = 1e-6f;

// Every thread gets the sum.
__device__ float block_sum(float value) {
  __shared__ float partial[kColumns];
  partial[threadIdx.x] = value;
  __syncthreads();
  for (int half = kColumns / 2; half > 0; half /= 2) {
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    __syncthreads();
  }
  return partial[0];
}

__global__ void rms_norm(const float* x, float* out) {
  const size_t i = size_t{blockIdx.x} * kColumns + threadIdx.x;
  const float value = x[i];
  out[i] = value * rsqrtf(block_sum(value * value) / kColumns + kEpsilon);
}

int hawkeye_run(const hawkeye_call* call) {
  if (!has_arity(call, 1, 1)) return HAWKEYE_UNSUPPORTED;
  const hawkeye_tensor &x = call->in[0], &out = call->out[0];
  if (!is(x, HAWKEYE_F32, 2) || x.shape[1] != kColumns || out.dtype != x.dtype ||
      !same_shape(x, out)) {
    return HAWKEYE_UNSUPPORTED;
  }
  return launch(rms_norm, {unsigned(x.shape[0]), kColumns}, call, data<float>(x), data<float>(out));
}
