// Residual add and RMSNorm on MI350, for widths that are a multiple of 8, up to 16,384.
// Compiled only: it has not run on this chip, and its knobs are not tuned.
// signature: bfloat16[...,N], bfloat16[...,N], bfloat16[N] -> bfloat16[...,N], bfloat16[...,N]
//
// One pass, with each row in a block's registers. The sum is rounded to BF16 before it is
// normalized, as in PyTorch.
#include <hawkeye/rows/gfx950/share.h>
#include <hawkeye/shapes.h>

using namespace hawkeye;
using namespace hawkeye::gfx950;

namespace {

constexpr int kHeld = 2;               // tune: 2, 4, 8
constexpr bool kStreamStores = false;  // tune: false, true

constexpr int kMaxWidth = 16384;
constexpr float kEpsilon = 1e-6f;
static_assert(kHeld * 8 * kMaxThreads >= kMaxWidth);

__global__ void __launch_bounds__(kMaxThreads)
    add_rmsnorm(const Words4* __restrict__ x, const Words4* __restrict__ residual,
                const Words4* __restrict__ weight, Words4* __restrict__ normalized,
                Words4* __restrict__ total, Rows rows) {
  for (int64_t row = blockIdx.x; row < rows.count; row += gridDim.x) {
    const int64_t first = row * rows.vectors;
    Words4 held[kHeld], addend[kHeld], weights[kHeld];
    // Threads past the end load the last vector, so that no load waits behind a branch.
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      const int column = min(int(threadIdx.x + i * blockDim.x), rows.vectors - 1);
      held[i] = x[first + column];
      addend[i] = residual[first + column];
      weights[i] = weight[column];
    }
    float squares = 0;
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      held[i] = pack_vector(unpack_vector(held[i]) + unpack_vector(addend[i]));
      const Floats8 values = unpack_vector(held[i]);
      float of_vector = 0;
      for (int j = 0; j < 8; ++j) of_vector = fmaf(values[j], values[j], of_vector);
      squares += int(threadIdx.x + i * blockDim.x) < rows.vectors ? of_vector : 0;
    }
    const float factor = rsqrtf(block_sum(squares) / float(8 * rows.vectors) + kEpsilon);
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      const int column = threadIdx.x + i * blockDim.x;
      if (column >= rows.vectors) break;
      const Floats8 scaled = unpack_vector(held[i]) * factor * unpack_vector(weights[i]);
      store_vector<kStreamStores>(total + first + column, held[i]);
      store_vector<kStreamStores>(normalized + first + column, pack_vector(scaled));
    }
  }
}

}  // namespace

extern "C" int hawkeye_run(const hawkeye_call* call) {
  if (!has_arity(call, 3, 2)) return HAWKEYE_UNSUPPORTED;
  const hawkeye_tensor *in = call->in, *out = call->out;
  const Rows rows = Rows::of(in[0], kMaxWidth);
  if (rows.count == 0 || !has_shape(in[2], HAWKEYE_BF16, {8 * rows.vectors})) {
    return HAWKEYE_UNSUPPORTED;
  }
  for (const hawkeye_tensor* other : {&in[1], &out[0], &out[1]}) {
    if (other->dtype != HAWKEYE_BF16 || !same_shape(*other, in[0])) return HAWKEYE_UNSUPPORTED;
  }
  return launch(add_rmsnorm, rows.shape(kHeld), call, data<Words4>(in[0]), data<Words4>(in[1]),
                data<Words4>(in[2]), data<Words4>(out[0]), data<Words4>(out[1]), rows);
}
