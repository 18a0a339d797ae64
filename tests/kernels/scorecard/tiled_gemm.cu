// The textbook matrix product: 32 x 32 tiles in shared memory, and one output a thread.
#include <cuda_bf16.h>
#include <hawkeye/call.h>
#include <hawkeye/cuda/launch.h>

using namespace hawkeye;

constexpr int kSide = 32;

__global__ void matmul(const __nv_bfloat16* a, const __nv_bfloat16* w, __nv_bfloat16* out, int n,
                       int k) {
  __shared__ float a_tile[kSide][kSide], w_tile[kSide][kSide];
  const int x = threadIdx.x, y = threadIdx.y;
  float sum = 0;
  for (int first = 0; first < k; first += kSide) {
    a_tile[y][x] = a[(blockIdx.y * kSide + y) * k + first + x];
    w_tile[x][y] = w[(blockIdx.x * kSide + y) * k + first + x];
    __syncthreads();
    for (int i = 0; i < kSide; ++i) sum += a_tile[y][i] * w_tile[i][x];
    __syncthreads();
  }
  out[(blockIdx.y * kSide + y) * n + blockIdx.x * kSide + x] = sum;
}

int hawkeye_run(const hawkeye_call* call) {
  const int m = call->in[0].shape[0], n = call->in[1].shape[0], k = call->in[0].shape[1];
  return launch(matmul, {dim3(n / kSide, m / kSide), dim3(kSide, kSide)}, call,
                data<__nv_bfloat16>(call->in[0]), data<__nv_bfloat16>(call->in[1]),
                data<__nv_bfloat16>(call->out[0]), n, k);
}
