// Bottleneck: barriers and shared-memory round trips in the reductions.
// Mechanism: shuffles reduce within a warp, in registers; only one value a warp crosses shared
// memory. Counter: shared-memory load instructions fall.
#include <hawkeye/call.h>
#include <hawkeye/cuda/launch.h>
#include <hawkeye/cuda/warp.h>

using namespace hawkeye;

// One block a row, one thread a column.
constexpr int kColumns = 256;

// Every thread gets the result. Each instantiation has shared memory of its own.
template <typename Combine>
__device__ float block_reduce(float value, Combine combine) {
  constexpr int kWarps = kColumns / 32;
  __shared__ float partial[kWarps];
  // As in warp_sum and warp_max: every lane ends with the result of its aligned group of `lanes`.
  const auto butterfly = [&](float mine, int lanes) {
    for (int half = lanes / 2; half > 0; half /= 2) {
      mine = combine(mine, __shfl_xor_sync(kAllLanes, mine, half));
    }
    return mine;
  };
  value = butterfly(value, 32);
  if (lane_index() == 0) partial[threadIdx.x / 32] = value;
  __syncthreads();
  return butterfly(partial[lane_index() % kWarps], kWarps);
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
