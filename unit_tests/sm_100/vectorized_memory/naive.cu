// Bottleneck: each lane loads 2 bytes at a time, so too few bytes are in flight to fill DRAM.
// Counter: one global load instruction for every 32 values.
#include <hawkeye/call.h>
#include <hawkeye/cuda/bf16.h>
#include <hawkeye/cuda/launch.h>

using namespace hawkeye;

constexpr int kThreads = 256;

__device__ float squared_relu(float value) { return fmaxf(value, 0) * fmaxf(value, 0); }

using Pack = uint16_t;

__device__ Pack apply(Pack value) { return pack_bf16(squared_relu(unpack_bf16(value).x), 0); }

__global__ void elementwise(const Pack* x, Pack* out, int64_t packs) {
  const int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (i < packs) out[i] = apply(x[i]);
}

int hawkeye_run(const hawkeye_call* call) {
  if (!has_arity(call, 1, 1)) return HAWKEYE_UNSUPPORTED;
  const hawkeye_tensor &x = call->in[0], &out = call->out[0];
  constexpr int kWidth = sizeof(Pack) / 2;
  if (x.dtype != HAWKEYE_BF16 || out.dtype != x.dtype || !same_shape(x, out) ||
      element_count(x) % kWidth != 0) {
    return HAWKEYE_UNSUPPORTED;
  }
  const int64_t packs = element_count(x) / kWidth;
  return launch(elementwise, {unsigned(ceil_div(packs, kThreads)), kThreads}, call, data<Pack>(x),
                data<Pack>(out), packs);
}
