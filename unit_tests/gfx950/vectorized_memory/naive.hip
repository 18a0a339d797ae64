// Bottleneck: each lane loads 2 bytes at a time, so too few bytes are in flight to fill DRAM.
// Counter: one load and one store instruction for every 64 values.
#include <hawkeye/call.h>
#include <hawkeye/gfx950/launch.h>
#include <hawkeye/gfx950/registers.h>

using namespace hawkeye;

constexpr int kThreads = 256, kWidth = 1;

// The alignment is what lets the compiler move it in one instruction.
using Pack = Registers<__bf16, kWidth>;

__global__ void squared_relu(const Pack* x, Pack* out, int64_t packs) {
  const int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (i >= packs) return;
  using Values = Registers<float, kWidth>;
  const Values positive =
      __builtin_elementwise_max(__builtin_convertvector(x[i], Values), Values{});
  out[i] = __builtin_convertvector(positive * positive, Pack);
}

int hawkeye_run(const hawkeye_call* call) {
  if (!has_arity(call, 1, 1)) return HAWKEYE_UNSUPPORTED;
  const hawkeye_tensor &x = call->in[0], &out = call->out[0];
  if (x.dtype != HAWKEYE_BF16 || out.dtype != x.dtype || !same_shape(x, out) ||
      element_count(x) % kWidth != 0) {
    return HAWKEYE_UNSUPPORTED;
  }
  const int64_t packs = element_count(x) / kWidth;
  return launch(squared_relu, {unsigned(ceil_div(packs, kThreads)), kThreads}, call, data<Pack>(x),
                data<Pack>(out), packs);
}
