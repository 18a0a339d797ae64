// DeltaNet on Ampere, as one fused scan over chunks of 64 steps, triangular solve included.
// signature: bfloat16[B,T,H,D], bfloat16[B,T,H,D], bfloat16[B,T,H,D], bfloat16[B,T,H] -> bfloat16[B,T,H,D]
//
// Per chunk, with S the state before it:
//   writes = solver (v - k S),   solver = (I + diag(beta) strict_tril(k k^T))^-1 diag(beta)
//   out = (q S + tril(q k^T) writes) / sqrt(D),   S += k^T writes.
// Four warps find the solver and the scores while four multiply k and q by S.
// scan/sm80/mainloop.h has the roles and barriers.
#include <hawkeye/scan/delta_solve.h>
#include <hawkeye/scan/sm80/mainloop.h>

namespace {

using namespace hawkeye;

/// Beta for an accumulator row of this lane; zero past the end.
__device__ float load_beta(const ScanPosition& at, int half) {
  const int row = 16 * warp_in_group() + 8 * half + lane_index() / 4;
  return unpack_bf16(at.has(row) ? __ldg(at.tensors.gates + at.index(row)) : 0).x;
}

template <int kDim>
struct DeltaNet {
  static constexpr int kKeyDim = kDim;

  struct Inputs {
    ChunkTile queries[kDim / kChunk], keys[kDim / kChunk], values[1];
  };

  struct Prepared {
    Triangle scores, solver;
    delta_solve::Exchange exchange;
  };

  struct Preparer {
    __device__ void prepare(const Inputs& inputs, Prepared& prepared, const ScanPosition& at) {
      const float2 beta = {load_beta(at, 0), load_beta(at, 1)};
      find_scores(prepared.scores, inputs.queries, inputs.keys);
      float gram[32] = {};
      add_product(gram, load_rows(inputs.keys), inputs.keys, warp_in_group(), 3);
      Fragments<4> solver;
      delta_solve::solve(solver.step, gram, beta, prepared.exchange, kPreparerBarrier);
      prepared.solver.store(solver);
    }
  };

  /// Every matrix here is transposed: its rows are value columns.
  struct Scanner {
    float state[kDim / 2];
    Fragments<4> errors;

    __device__ void begin(float (&out)[32], const Inputs& inputs, Prepared&) {
      const auto rounded = to_fragments(state);
      float recalled[32] = {};
      add_product(recalled, rounded, inputs.keys);
      add_product(out, rounded, inputs.queries);
      errors = load_transposed(inputs.values[0]);
      subtract(errors, recalled);
    }

    __device__ Fragments<4> finish(float (&out)[32], const Inputs& inputs,
                                   const Prepared& prepared) {
      float writes[32] = {};
      prepared.solver.apply(writes, errors);
      const Fragments<4> rounded = to_fragments(writes);
      prepared.scores.apply(out, rounded);
      update_state(state, rounded, inputs.keys);
      return to_fragments(out, 1.0f / sqrtf(kDim));
    }
  };
};

}  // namespace

extern "C" int hawkeye_run(const hawkeye_call* call) {
  if (!is_gated_scan_call(call)) return HAWKEYE_UNSUPPORTED;
  return call->in[0].shape[3] == 64 ? launch_scan<DeltaNet<64>>(call)
                                    : launch_scan<DeltaNet<128>>(call);
}
