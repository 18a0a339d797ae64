// Bottleneck: DRAM bandwidth, once enough bytes are in flight.
// Mechanism: each lane moves 16 bytes an instruction, and a warp 512 contiguous bytes.
// Counter: global load instructions fall eightfold.
#include <cuda_bf16.h>
#include <hawkeye/call.h>
#include <hawkeye/cuda/launch.h>

using namespace hawkeye;

constexpr int kThreads = 256, kWidth = 8;

// The alignment is what lets the compiler move it in one instruction.
struct alignas(2 * kWidth) Pack {
  __nv_bfloat16 values[kWidth];
};

__global__ void gate(const Pack* x, const Pack* y, Pack* out, int64_t packs) {
  const int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (i >= packs) return;
  const Pack left = x[i], right = y[i];
  Pack result;
  for (int j = 0; j < kWidth; ++j) result.values[j] = left.values[j] * right.values[j];
  out[i] = result;
}

int hawkeye_run(const hawkeye_call* call) {
  if (!has_arity(call, 2, 1)) return HAWKEYE_UNSUPPORTED;
  const hawkeye_tensor &x = call->in[0], &y = call->in[1], &out = call->out[0];
  const bool bf16 = x.dtype == HAWKEYE_BF16 && y.dtype == x.dtype && out.dtype == x.dtype;
  if (!bf16 || !same_shape(x, y) || !same_shape(x, out) || element_count(x) % kWidth != 0) {
    return HAWKEYE_UNSUPPORTED;
  }
  const int64_t packs = element_count(x) / kWidth;
  return launch(gate, {unsigned(ceil_div(packs, kThreads)), kThreads}, call, data<Pack>(x),
                data<Pack>(y), data<Pack>(out), packs);
}
