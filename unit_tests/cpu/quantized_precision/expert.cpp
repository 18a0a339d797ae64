// The 8-bit values are multiplied as integers and summed in 32 bits, with one conversion per
// output. The machine code has an integer dot product, or the narrow multiplies that stand for it.
#include <hawkeye/call.h>

using namespace hawkeye;

// The longest sum that fits in 32 bits.
constexpr int64_t kMaxDepth = INT32_MAX / (255 * 128);

static float dot(const uint8_t* a, const int8_t* w, int64_t k) {
  int32_t sum = 0;
  for (int64_t p = 0; p < k; ++p) sum += a[p] * w[p];
  return static_cast<float>(sum);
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
