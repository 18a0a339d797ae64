// Residual add and RMSNorm on Hopper, for widths that are a multiple of 8, up to 16,384.
// signature: bfloat16[...,N], bfloat16[...,N], bfloat16[N] -> bfloat16[...,N], bfloat16[...,N]
//
// The op is bound by memory: two reads and two writes per value at the least. The rows family keeps
// a row in a block's registers between the two passes.
#include <hawkeye/hooks/launches.h>
#include <hawkeye/rows/rows.h>

using namespace hawkeye::families;

namespace {

constexpr int kValues = 16;  // tune: 8, 16, 32

template <int kWidest>
struct AddNorm : rows::Hooks<rows::Shape{.widest = kWidest, .exact = false}> {
  const bf16 *x, *residual, *weight;
  bf16 *normalized, *sum;

  HAWKEYE_HOOK void operator()(auto& row) const {
    const int64_t start = row.index * row.width;
    const auto first = row.keep(x + start), second = row.keep(residual + start);
    const auto total = [&](auto& at) { return at.load(first) + at.load(second); };
    const float squares = row.sum([&](auto& at) { return math::square(total(at)); });
    const float scale = math::rsqrt(squares * math::reciprocal(row.width) + 1e-6f);
    row.each([&](auto& at) {
      at.store(sum + start, total(at));
      at.store(normalized + start, total(at) * scale * at.load(weight));
    });
  }
};

template <int kWidest>
int run_up_to(const hawkeye_call* call, const rows::Problem& problem) {
  const AddNorm<kWidest> hooks{.x = data<bf16>(call->in[0]),
                               .residual = data<bf16>(call->in[1]),
                               .weight = data<bf16>(call->in[2]),
                               .normalized = data<bf16>(call->out[0]),
                               .sum = data<bf16>(call->out[1])};
  return rows::run<rows::Tuning{.values = kValues}>(hooks, problem, call);
}

}  // namespace

extern "C" int hawkeye_run(const hawkeye_call* call) {
  if (!has_arity(call, 3, 2)) return HAWKEYE_UNSUPPORTED;
  const int64_t width = call->in[2].shape[0];
  const int64_t count = hawkeye::row_count(call->in[0], HAWKEYE_BF16, width);
  for (const hawkeye_tensor& other : {call->in[1], call->out[0], call->out[1]}) {
    if (hawkeye::row_count(other, HAWKEYE_BF16, width) != count) return HAWKEYE_UNSUPPORTED;
  }
  if (!matches(call->in[2], HAWKEYE_BF16, {width})) return HAWKEYE_UNSUPPORTED;
  return (width <= 8192 ? run_up_to<8192> : run_up_to<16384>)(call, {count, width});
}
