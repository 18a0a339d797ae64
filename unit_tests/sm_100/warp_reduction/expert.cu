// Bottleneck: barriers and shared-memory round trips in the reductions.
// Mechanism: redux and shuffles reduce within a warp; only one value a warp crosses shared memory.
// Counter: shared-memory load instructions fall.
#include <hawkeye/call.h>
#include <hawkeye/cuda/launch.h>
#include <hawkeye/cuda/warp.h>
#include <hawkeye/sm100/redux.h>

using namespace hawkeye;

// One block a row, one thread a column.
constexpr int kColumns = 256;
constexpr int kWarps = kColumns / 32;

// Every aligned group of kWarps lanes gets the values of all warps.
__device__ float across_warps(float (&partial)[kWarps], float of_warp) {
  if (lane_index() == 0) partial[threadIdx.x / 32] = of_warp;
  __syncthreads();
  return partial[lane_index() % kWarps];
}

__global__ void softmax(const float* x, float* out) {
  const size_t i = size_t{blockIdx.x} * kColumns + threadIdx.x;
  const float value = x[i];
  __shared__ float maxima[kWarps], sums[kWarps];
  const float weight = __expf(value - redux_max(across_warps(maxima, redux_max(value))));
  out[i] = __fdividef(weight, warp_sum<kWarps>(across_warps(sums, warp_sum(weight))));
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
