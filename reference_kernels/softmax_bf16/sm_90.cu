// Softmax over the last axis on Hopper, for widths that are a multiple of 8, up to 262,144.
// signature: bfloat16[...,N] -> bfloat16[...,N]
//
// The op is bound by memory, and a vocabulary-sized row is too large for one SM, so the usual
// kernel reads it two or three times. The rows family holds it in a cluster's registers, and the
// blocks swap their maxima and sums through distributed shared memory: one read and one write.
// Several small blocks share an SM, so that some load while others reduce or store.
#include <hawkeye/hooks/launches.h>
#include <hawkeye/rows/rows.h>

using namespace hawkeye::families;

namespace {

constexpr int kThreads = 128;  // tune: 128, 256

struct Softmax : rows::Hooks<rows::Shape{.widest = 262144, .exact = false}> {
  const bf16* x;
  bf16* y;

  HAWKEYE_HOOK void operator()(auto& row) const {
    const int64_t start = row.index * row.width;
    const auto logits = row.keep(x + start);
    const rows::Exponentials all = row.exponentials([&](auto& at) { return at.load(logits); });
    const float scale = math::reciprocal(all.sum);
    row.each(
        [&](auto& at) { at.store(y + start, math::exp(at.load(logits) - all.largest) * scale); });
  }
};

}  // namespace

extern "C" int hawkeye_run(const hawkeye_call* call) {
  if (!has_arity(call, 1, 1) || call->in[0].ndim == 0) return HAWKEYE_UNSUPPORTED;
  const hawkeye_tensor &x = call->in[0], &y = call->out[0];
  const int64_t width = x.shape[x.ndim - 1], count = hawkeye::row_count(x, HAWKEYE_BF16, width);
  if (hawkeye::row_count(y, HAWKEYE_BF16, width) != count) return HAWKEYE_UNSUPPORTED;
  return rows::run<rows::Tuning{.threads = kThreads, .registers = 64}>(
      Softmax{.x = data<bf16>(x), .y = data<bf16>(y)}, {count, width}, call);
}
