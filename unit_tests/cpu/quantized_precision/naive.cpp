// Bound by conversions: every 8-bit value is widened to a float before its multiply-add, so a
// vector holds a quarter of the values that it could. The machine code has no integer multiply.
#include <hawkeye/call.h>

using namespace hawkeye;

// The longest sum that fits in 32 bits.
constexpr int64_t kMaxDepth = INT32_MAX / (255 * 128);

static float dot(const uint8_t* a, const int8_t* w, int64_t k) {
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t p = 0; p < k; ++p) sum += static_cast<float>(a[p]) * static_cast<float>(w[p]);
  return sum;
}

int hawkeye_run(const hawkeye_call* call) {
  if (!has_arity(call, 3, 1)) return HAWKEYE_UNSUPPORTED;
  const hawkeye_tensor &a = call->in[0], &w = call->in[1], &scale = call->in[2], &y = call->out[0];
  if (!is(a, HAWKEYE_U8, 2) || !is(w, HAWKEYE_I8, 2) || !is(scale, HAWKEYE_F32, 1) ||
      !is(y, HAWKEYE_F32, 2))
    return HAWKEYE_UNSUPPORTED;
  const int64_t m = y.shape[0], n = y.shape[1], k = a.shape[1];
  if (a.shape[0] != m || w.shape[0] != n || w.shape[1] != k || scale.shape[0] != n || k > kMaxDepth)
    return HAWKEYE_UNSUPPORTED;

  for (int64_t j = 0; j < n; ++j) {
    for (int64_t i = 0; i < m; ++i) {
      data<float>(y)[i * n + j] =
          dot(data<uint8_t>(a) + i * k, data<int8_t>(w) + j * k, k) * data<float>(scale)[j];
    }
  }
  return HAWKEYE_OK;
}
