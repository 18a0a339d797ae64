// The row for a later lookup is prefetched while this one is computed, so many cache misses are in
// flight at once. The machine code has a prefetch instruction.
#include <hawkeye/call.h>
#include <hawkeye/cpu/simd.h>

using namespace hawkeye;

constexpr int kWidth = 16;
constexpr int kDistance = 16;

int hawkeye_run(const hawkeye_call* call) {
  if (!has_arity(call, 3, 1)) return HAWKEYE_UNSUPPORTED;
  const hawkeye_tensor &table = call->in[0], &index = call->in[1], &terms = call->in[2],
                       &y = call->out[0];
  if (!is(table, HAWKEYE_F32, 2) || !is(index, HAWKEYE_I64, 1) || !is(terms, HAWKEYE_F32, 1) ||
      !is(y, HAWKEYE_F32, 2))
    return HAWKEYE_UNSUPPORTED;
  const int64_t lookups = index.shape[0];
  if (table.shape[1] != kWidth || y.shape[0] != lookups || y.shape[1] != kWidth)
    return HAWKEYE_UNSUPPORTED;
  const auto row = [&](int64_t i) { return data<float>(table) + data<int64_t>(index)[i] * kWidth; };

  for (int64_t i = 0; i < lookups; ++i) {
    if (i + kDistance < lookups) prefetch(row(i + kDistance));
    for (int column = 0; column < kWidth; column += kLanes) {
      const Floats x = load(row(i) + column);
      Floats sum = {};
      for (int64_t t = terms.shape[0] - 1; t >= 0; --t) sum = sum * x + data<float>(terms)[t];
      store(data<float>(y) + i * kWidth + column, sum);
    }
  }
  return HAWKEYE_OK;
}
