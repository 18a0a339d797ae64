// Causal linear attention on Ampere, as one fused scan over chunks of 64 steps.
// signature: bfloat16[B,T,H,D], bfloat16[B,T,H,D], bfloat16[B,T,H,D] -> bfloat16[B,T,H,D]
//
// Per chunk, with S the sum of k^T v over all earlier chunks:
//   out = (q S + tril(q k^T) v) / sqrt(D),   S += k^T v.
// S stays in registers, so only the inputs and the output touch DRAM. scan/sm80/mainloop.h has
// the roles and barriers.
#include <hawkeye/scan/sm80/mainloop.h>

namespace {

using namespace hawkeye;

template <int kDim>
struct LinearAttention {
  static constexpr int kKeyDim = kDim;

  struct Inputs {
    ChunkTile queries[kDim / kChunk], keys[kDim / kChunk], values[1];
  };

  using Prepared = Triangle;

  struct Preparer {
    __device__ void prepare(const Inputs& inputs, Triangle& scores, const ScanPosition&) {
      find_scores(scores, inputs.queries, inputs.keys);
    }
  };

  struct Scanner {
    float state[kDim / 2];
    Fragments<4> values;

    __device__ void begin(float (&out)[32], const Inputs& inputs, Triangle&) {
      add_product(out, to_fragments(state), inputs.queries);
      values = load_transposed(inputs.values[0]);
      update_state(state, values, inputs.keys);
    }

    __device__ Fragments<4> finish(float (&out)[32], const Inputs&, const Triangle& scores) {
      scores.apply(out, values);
      return to_fragments(out, 1.0f / sqrtf(kDim));
    }
  };
};

}  // namespace

extern "C" int hawkeye_run(const hawkeye_call* call) {
  if (!is_square_scan_call(call, 3)) return HAWKEYE_UNSUPPORTED;
  return call->in[0].shape[3] == 64 ? launch_scan<LinearAttention<64>>(call)
                                    : launch_scan<LinearAttention<128>>(call);
}
