// ReBased attention on Ampere in linear time, as one fused scan over chunks of 64 steps.
// signature: bfloat16[B,T,H,F], bfloat16[B,T,H,F], bfloat16[B,T,H,D] -> bfloat16[B,T,H,D]
//
// Earlier chunks act through a state over product features (scan/rebased_features.h), as in
// linear attention, while the steps of one chunk square their scores directly. The scanning warps
// expand q and k while the others weigh. scan/sm80/mainloop.h has the roles and barriers.
#include <hawkeye/scan/rebased_features.h>
#include <hawkeye/scan/sm80/mainloop.h>

namespace {

using namespace hawkeye;
using namespace hawkeye::rebased;

struct Rebased {
  static constexpr int kKeyDim = rebased::kKeyDim;

  struct Inputs {
    ChunkTile values[1];
    KeyTile queries[1], keys[1];
  };

  struct Prepared {
    FeatureTile query_features, key_features;
    Triangle weights;
    float inverse_sums[kChunk];
  };

  struct Preparer {
    float gram[8];

    __device__ void prepare(const Inputs& inputs, Prepared& prepared, const ScanPosition&) {
      prepared.weights.store(weigh(prepared.inverse_sums, inputs.queries[0], inputs.keys[0], gram));
      add_to_gram(gram, inputs.keys[0]);
    }
  };

  struct Scanner {
    float state[4 * kGroups];

    __device__ void begin(float (&)[32], const Inputs& inputs, Prepared& prepared) {
      const bool is_key = warp_in_group() < 2;
      expand(is_key ? prepared.key_features : prepared.query_features,
             is_key ? inputs.keys[0] : inputs.queries[0], threadIdx.x % kChunk, is_key);
    }

    __device__ Fragments<4> finish(float (&out)[32], const Inputs& inputs,
                                   const Prepared& prepared) {
      const Fragments<4> values = load_transposed(inputs.values[0]);
      add_product(out, to_fragments(state), &prepared.query_features);
      prepared.weights.apply(out, values);
      update_state(state, values, &prepared.key_features);
      return normalize(out, prepared.inverse_sums);
    }
  };
};

}  // namespace

extern "C" int hawkeye_run(const hawkeye_call* call) {
  return is_rebased_call(call) ? launch_scan<Rebased>(call) : HAWKEYE_UNSUPPORTED;
}
