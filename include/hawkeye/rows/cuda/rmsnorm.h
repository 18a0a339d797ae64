// Residual add and RMSNorm in one pass, over rows held in registers.
#ifndef HAWKEYE_ROWS_CUDA_RMSNORM_H
#define HAWKEYE_ROWS_CUDA_RMSNORM_H

#include <hawkeye/rows/cuda/share.h>

namespace hawkeye::rmsnorm {

constexpr int kMaxWidth = 16384;
constexpr float kEpsilon = 1e-6f;

/// (x, residual, weight) -> (normalized, total).
inline bool serves(const hawkeye_call* call) {
  if (!has_arity(call, 3, 2)) return false;
  const hawkeye_tensor& x = call->in[0];
  const auto like_x = [&](const hawkeye_tensor& other) {
    return other.dtype == x.dtype && same_shape(other, x);
  };
  const int64_t width = row_width(x);
  return width > 0 && width <= kMaxWidth && like_x(call->in[1]) && like_x(call->out[0]) &&
         like_x(call->out[1]) && is(call->in[2], HAWKEYE_BF16, 1) && call->in[2].shape[0] == width;
}

template <typename Share, typename Vector = typename Share::Vector>
__global__ void __launch_bounds__(kMaxWidth / Share::kValues, 1)
    add_rmsnorm(const Vector* x, const Vector* residual, const Vector* weight, Vector* normalized,
                Vector* total, RowShape shape) {
  constexpr uint32_t kOnes = 0x3f803f80u;
  const Share share(shape, blockIdx.x);
  Vector held[Share::kVectors], addend[Share::kVectors];
#pragma unroll
  for (int i = 0; i < Share::kVectors; ++i) {
    held[i] = share.load(x, i, 0);
    addend[i] = share.load(residual, i, 0);
  }

  // The total is rounded to BF16 before it is normalized, as in PyTorch.
  float squares = 0;
#pragma unroll
  for (int i = 0; i < Share::kVectors; ++i) {
#pragma unroll
    for (int w = 0; w < Share::kWords; ++w) {
      held[i].word[w] = fma_bf16x2(held[i].word[w], kOnes, addend[i].word[w]);
      const float2 values = unpack_bf16(held[i].word[w]);
      squares += values.x * values.x + values.y * values.y;
    }
    if (share.has(i)) share.store(total, i, held[i]);
  }
  const float width = shape.vectors * 2 * Share::kWords;
  const float scale = rsqrtf(__fdividef(reduce_slice<Sum>(squares, 0), width) + kEpsilon);

#pragma unroll
  for (int i = 0; i < Share::kVectors; ++i) {
    if (!share.has(i)) break;
    const Vector weights = share.load_broadcast(weight, i);
#pragma unroll
    for (int w = 0; w < Share::kWords; ++w) {
      const float2 values = unpack_bf16(held[i].word[w]), gains = unpack_bf16(weights.word[w]);
      held[i].word[w] = pack_bf16(values.x * scale * gains.x, values.y * scale * gains.y);
    }
    share.store(normalized, i, held[i]);
  }
}

/// Needs serves(call), and a width that is a multiple of the vector's.
template <typename Share>
int run(const hawkeye_call* call) {
  static_assert(kMaxWidth / Share::kValues <= 1024, "one block holds the widest row");
  using Vector = typename Share::Vector;
  const RowPlan plan = Share::plan(call->in[0], 1024, 1);
  return launch(add_rmsnorm<Share>, plan.launch, call, data<const Vector>(call->in[0]),
                data<const Vector>(call->in[1]), data<const Vector>(call->in[2]),
                data<Vector>(call->out[0]), data<Vector>(call->out[1]), plan.shape);
}

}  // namespace hawkeye::rmsnorm

#endif
