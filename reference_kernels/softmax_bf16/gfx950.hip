// Softmax over the last axis on MI350, for widths that are a multiple of 8, up to 262,144.
// Compiled only: it has not run on this chip, and its knobs are not tuned.
// signature: bfloat16[...,N] -> bfloat16[...,N]
//
// There are no clusters, but a compute unit has 512 KB of registers: one block holds up to 131,072
// values, for one read and one write. What a wider row has beyond that is read again from cache.
#include <hawkeye/rows/gfx950/share.h>

using namespace hawkeye;
using namespace hawkeye::gfx950;

namespace {

constexpr bool kStreamStores = false;  // tune: false, true

constexpr int kMaxWidth = 262144, kFewHeld = 4, kMostHeld = 16;
constexpr float kLog2E = 1.4426950408889634f, kLowest = -__builtin_inff();

// Subtracts before it scales, which is exact near the maximum however large the values are.
__device__ Floats8 exp_below(Words4 vector, float maximum) {
  Floats8 values = (unpack_vector(vector) - maximum) * kLog2E;
  for (int j = 0; j < 8; ++j) values[j] = __builtin_amdgcn_exp2f(values[j]);
  return values;
}

template <int kHeld>
__global__ void __launch_bounds__(kMaxThreads)
    softmax(const Words4* __restrict__ x, Words4* __restrict__ out, Rows rows) {
  for (int64_t row = blockIdx.x; row < rows.count; row += gridDim.x) {
    const Words4* from = x + row * rows.vectors;
    unsigned first = threadIdx.x;
    asm volatile("" : "+v"(first));  // Or every vector's offset stays in registers between rows.
    const unsigned vectors = rows.vectors, stride = blockDim.x;
    // Threads past the end load the last vector, so that no load waits behind a branch.
    Words4 held[kHeld];
#pragma unroll
    for (int i = 0; i < kHeld; ++i) held[i] = from[min(first + i * stride, vectors - 1)];
    const auto for_each_vector = [&](auto visit) {
#pragma unroll
      for (int i = 0; i < kHeld; ++i) {
        asm volatile("" : "+v"(held[i]));  // Or the unpacked values are kept, in twice the room.
        if (first + i * stride < vectors) visit(held[i], first + i * stride);
      }
      for (unsigned column = first + kHeld * stride; column < vectors; column += stride) {
        visit(from[column], column);
      }
    };

    float maximum = kLowest, sum = 0;
    for_each_vector([&](Words4 vector, unsigned) {
      const Floats8 values = unpack_vector(vector);
      for (int j = 0; j < 8; ++j) maximum = fmaxf(maximum, values[j]);
    });
    maximum = block_reduce(maximum, kLowest, [](float a, float b) { return fmaxf(a, b); });
    for_each_vector([&](Words4 vector, unsigned) {
      const Floats8 weights = exp_below(vector, maximum);
      for (int j = 0; j < 8; ++j) sum += weights[j];
    });
    const float factor = 1 / block_sum(sum);
    for_each_vector([&](Words4 vector, unsigned column) {
      store_vector<kStreamStores>(out + row * vectors + column,
                                  pack_vector(exp_below(vector, maximum) * factor));
    });
  }
}

template <int kHeld>
int run(const hawkeye_call* call, const Rows& rows) {
  return launch(softmax<kHeld>, rows.shape(kHeld), call, data<Words4>(call->in[0]),
                data<Words4>(call->out[0]), rows);
}

}  // namespace

extern "C" int hawkeye_run(const hawkeye_call* call) {
  if (!has_arity(call, 1, 1)) return HAWKEYE_UNSUPPORTED;
  const Rows rows = Rows::of(call->in[0], kMaxWidth);
  if (rows.count == 0 || call->out[0].dtype != HAWKEYE_BF16 ||
      !same_shape(call->in[0], call->out[0])) {
    return HAWKEYE_UNSUPPORTED;
  }
  return rows.vectors <= kFewHeld * kMaxThreads ? run<kFewHeld>(call, rows)
                                                : run<kMostHeld>(call, rows);
}
