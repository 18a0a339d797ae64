// ledger.py for the CPU and for CUDA, through `prepared` and the workspace.
#include <hawkeye/call.h>

using namespace hawkeye;

#ifdef __CUDACC__
#define STEP __device__
template <typename Step>
__global__ void each(int64_t count, Step step) {
  for (int64_t i = threadIdx.x; i < count; i += blockDim.x) step(i);
}
template <typename Step>
int for_each(const hawkeye_call* call, int64_t count, Step step) {
  each<<<1, 256, 0, static_cast<cudaStream_t>(call->stream)>>>(count, step);
  return cudaGetLastError();
}
#else
#define STEP
template <typename Step>
int for_each(const hawkeye_call*, int64_t count, Step step) {
  for (int64_t i = 0; i < count; ++i) step(i);
  return HAWKEYE_OK;
}
#endif

struct Double {
  const float* from;
  float* to;
  STEP void operator()(int64_t i) const { to[i] = 2 * from[i]; }
};

struct Ledger {
  const float *x, *doubled_x, *doubled_weights;
  float *total, *weighed, *every_third;
  int64_t width;
  float gain;
  STEP void operator()(int64_t i) const {
    total[i] += x[i];
    weighed[i] = x[i] * doubled_weights[i % width] * gain + 0.5F;
    if (i / width % 3 == 0) every_third[i / width / 3 * width + i % width] = doubled_x[i];
  }
};

size_t hawkeye_workspace(const hawkeye_call* call) { return 4 * element_count(call->in[0]); }
size_t hawkeye_prepared_size(const hawkeye_call* call) { return 4 * element_count(call->in[2]); }

int hawkeye_prepare(const hawkeye_call* call) {
  return for_each(call, element_count(call->in[2]),
                  Double{data<float>(call->in[2]), static_cast<float*>(call->prepared)});
}

int hawkeye_run(const hawkeye_call* call) {
  if (!has_arity(call, 3, 2)) return HAWKEYE_UNSUPPORTED;
  const hawkeye_tensor& x = call->in[0];
  auto* doubled_x = static_cast<float*>(call->workspace);
  for_each(call, element_count(x), Double{data<float>(x), doubled_x});
  return for_each(
      call, element_count(x),
      Ledger{data<float>(x), doubled_x, static_cast<float*>(call->prepared),
             data<float>(call->in[1]), data<float>(call->out[0]), data<float>(call->out[1]),
             x.shape[1], static_cast<float>(call->scalars[0])});
}
