// A tile of accumulators in registers gives the FMA units twelve independent chains, and every
// loaded value feeds several of them. Instructions per cycle rise.
#include <hawkeye/call.h>
#include <hawkeye/cpu/simd.h>

using namespace hawkeye;

constexpr int kRows = 6;
constexpr int kVectors = 2;

static void multiply_tile(const float* a, const float* b, float* c, int64_t n, int64_t k) {
  Floats sums[kRows][kVectors] = {};
  for (int64_t p = 0; p < k; ++p) {
    for (int j = 0; j < kVectors; ++j) {
      const Floats from_b = load(b + p * n + j * kLanes);
      for (int i = 0; i < kRows; ++i) sums[i][j] += a[i * k + p] * from_b;
    }
  }
  for (int i = 0; i < kRows; ++i) {
    for (int j = 0; j < kVectors; ++j) store(c + i * n + j * kLanes, sums[i][j]);
  }
}

int hawkeye_run(const hawkeye_call* call) {
  if (!has_arity(call, 2, 1)) return HAWKEYE_UNSUPPORTED;
  const hawkeye_tensor &a = call->in[0], &b = call->in[1], &c = call->out[0];
  if (!is(a, HAWKEYE_F32, 2) || !is(b, HAWKEYE_F32, 2) || !is(c, HAWKEYE_F32, 2))
    return HAWKEYE_UNSUPPORTED;
  const int64_t m = c.shape[0], n = c.shape[1], k = a.shape[1];
  if (a.shape[0] != m || b.shape[0] != k || b.shape[1] != n) return HAWKEYE_UNSUPPORTED;
  if (m % kRows != 0 || n % (kVectors * kLanes) != 0) return HAWKEYE_UNSUPPORTED;

  for (int64_t column = 0; column < n; column += kVectors * kLanes) {
    for (int64_t row = 0; row < m; row += kRows) {
      multiply_tile(data<float>(a) + row * k, data<float>(b) + column,
                    data<float>(c) + row * n + column, n, k);
    }
  }
  return HAWKEYE_OK;
}
