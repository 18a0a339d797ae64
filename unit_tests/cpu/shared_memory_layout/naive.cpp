// Bound by cache conflicts: the rows of a panel of B lie a power of two apart, so its lines compete
// for the same cache sets, and each is evicted before its next use. L1 misses show it.
#include <hawkeye/call.h>
#include <hawkeye/cpu/simd.h>

using namespace hawkeye;

constexpr int kVectors = 4;
constexpr int kColumns = kVectors * kLanes;
constexpr int kMaxDepth = 128;

static void multiply_row(const float* a, const float* panel, int64_t stride, float* c, int64_t k) {
  Floats sums[kVectors] = {};
  for (int64_t p = 0; p < k; ++p) {
    for (int j = 0; j < kVectors; ++j) sums[j] += a[p] * load(panel + p * stride + j * kLanes);
  }
  for (int j = 0; j < kVectors; ++j) store(c + j * kLanes, sums[j]);
}

int hawkeye_run(const hawkeye_call* call) {
  if (!has_arity(call, 2, 1)) return HAWKEYE_UNSUPPORTED;
  const hawkeye_tensor &a = call->in[0], &b = call->in[1], &c = call->out[0];
  if (!is(a, HAWKEYE_F32, 2) || !is(b, HAWKEYE_F32, 2) || !is(c, HAWKEYE_F32, 2))
    return HAWKEYE_UNSUPPORTED;
  const int64_t m = c.shape[0], n = c.shape[1], k = a.shape[1];
  if (a.shape[0] != m || b.shape[0] != k || b.shape[1] != n) return HAWKEYE_UNSUPPORTED;
  if (n % kColumns != 0 || k > kMaxDepth) return HAWKEYE_UNSUPPORTED;

  for (int64_t column = 0; column < n; column += kColumns) {
    const float* panel = data<float>(b) + column;
    const int64_t stride = n;
    for (int64_t row = 0; row < m; ++row) {
      multiply_row(data<float>(a) + row * k, panel, stride, data<float>(c) + row * n + column, k);
    }
  }
  return HAWKEYE_OK;
}
