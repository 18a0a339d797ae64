// Bottleneck: barriers and LDS round trips in the reductions.
// Mechanism: DPP reduces within rows of 16 lanes, and two lane swaps across them; only one value a
// wave crosses LDS.
// Counter: LDS instructions fall.
#include <hawkeye/call.h>
#include <hawkeye/gfx950/launch.h>
#include <hawkeye/gfx950/wave.h>

using namespace hawkeye;

// One block a row, one thread a column.
constexpr int kColumns = 256;

// Every thread gets the result. Each instantiation has shared memory of its own.
template <typename Combine>
__device__ float block_reduce(float value, Combine combine) {
  static_assert(kColumns == 4 * kWaveLanes);
  __shared__ float partial[4];
  value = wave_reduce(value, combine);
  if (lane_index() == 0) partial[wave_index()] = value;
  __syncthreads();
  value = partial[lane_index() % 4];
  value = combine(value, dpp<Dpp::kXor1>(value));
  return combine(value, dpp<Dpp::kXor2>(value));
}

__global__ void softmax(const float* x, float* out) {
  const size_t i = size_t{blockIdx.x} * kColumns + threadIdx.x;
  const float value = x[i];
  const float weight =
      __expf(value - block_reduce(value, [](float a, float b) { return fmaxf(a, b); }));
  out[i] = weight / block_reduce(weight, [](float a, float b) { return a + b; });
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
