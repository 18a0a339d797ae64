// DeltaNet as one fused scan over chunks of 64 steps, triangular solve included.
// signature: bfloat16[B,T,H,D], bfloat16[B,T,H,D], bfloat16[B,T,H,D], bfloat16[B,T,H] -> bfloat16[B,T,H,D]
//
// Per chunk, with S the state before it:
//   writes = solver (v - k S),   solver = (I + diag(beta) strict_tril(k k^T))^-1 diag(beta)
//   out = (q S + tril(q k^T) writes) / sqrt(D),   S += k^T writes.
// The solver and the scores do not depend on S, so two warpgroups take turns at them, ahead of the
// one that scans. Nothing but the inputs and the output touches DRAM. Columns of S do not interact,
// so a head of 128 values is split over two blocks. scan/sm90/mainloop.h has the roles and
// barriers.
#include <hawkeye/scan/delta_solve.h>
#include <hawkeye/scan/sm90/mainloop.h>

namespace {

using namespace hawkeye;

constexpr bool kMulticast = true;  // tune: false, true

template <int kDim>
struct DeltaNet {
  static constexpr int kTiles = kDim / kChunk;
  static constexpr bool kOutputs = true;
  static constexpr int kStages = 4;
  static constexpr int kCluster = kMulticast ? kTiles : 1;
  static constexpr int kPreparers = 1;
  static constexpr int kKeyBytes = 2 * kTiles * sizeof(ChunkTile);

  struct Stage {
    ChunkTile queries[kTiles], keys[kTiles], values, scores;
    union {
      delta_solve::Exchange exchange;
      ChunkTile solver;
    };
  };

  __device__ static void load_keys(Stage& stage, const ScanTask& task, int step, Mbarrier& loaded) {
    load_head<kCluster>(stage.keys, task.arguments.k, task, step, loaded);
    load_head<kCluster>(stage.queries, task.arguments.q, task, step, loaded);
  }

  /// The BF16 bits of beta for an accumulator row of this lane; zero past the end.
  __device__ static uint32_t load_beta(const ScanTask& task, int chunk, int half) {
    const ScanArguments& arguments = task.arguments;
    const int step = kChunk * chunk + 16 * warp_in_group() + 8 * half + lane_index() / 4;
    const int64_t row = int64_t{task.batch} * arguments.steps + step;
    return step < arguments.steps ? __ldg(arguments.gates + row * arguments.heads + task.head) : 0;
  }

  __device__ static void prepare(ScanPipeline<DeltaNet>& pipeline, const ScanTask& task,
                                 int preparer) {
    uint2 next_beta = {load_beta(task, preparer, 0), load_beta(task, preparer, 1)};
    pipeline.prepare_each(task, preparer, [&](Stage& stage, int chunk) {
      float gram[32], scores[32];
      wgmma_fence();
      issue_product(gram, stage.keys, stage.keys);
      issue_product(scores, stage.queries, stage.keys);
      wgmma_commit();
      const float2 beta = {unpack_bf16(next_beta.x).x, unpack_bf16(next_beta.y).x};
      next_beta = {load_beta(task, chunk + 2, 0), load_beta(task, chunk + 2, 1)};
      wgmma_wait<0>();
      fence_registers(gram);
      fence_registers(scores);
      mask_future(scores);
      store_tile(stage.scores, to_fragments(scores));

      Fragments<4> solver;
      delta_solve::solve(solver.step, gram, beta, stage.exchange, 1 + preparer);
      store_tile(stage.solver, solver);
    });
  }

  /// Every matrix here is transposed: its rows are value columns.
  __device__ static void scan(ScanPipeline<DeltaNet>& pipeline, const ScanTask& task) {
    float state[kDim / 2] = {};
    fence_registers(state);
    auto rounded = to_fragments(state);
    for (int chunk = 0; chunk < task.chunks; ++chunk) {
      Stage& stage = pipeline.acquire(chunk);
      float recalled[32], out[32], writes[32];
      wgmma_fence();
      issue_product(recalled, rounded, stage.keys);
      wgmma_commit();
      issue_product(out, rounded, stage.queries);
      wgmma_commit();
      Fragments<4> errors = load_transposed(stage.values);
      wgmma_wait<1>();
      fence_registers(recalled);
      subtract(errors, recalled);

      wgmma_fence();
      issue_product(writes, errors, &stage.solver);
      wgmma_commit();
      wgmma_wait<0>();
      fence_registers(writes);
      const Fragments<4> rounded_writes = to_fragments(writes);

      wgmma_fence();
      issue_product(out, rounded_writes, &stage.scores, true);
      wgmma_commit();
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        wgmma_bf16<Major::kK, Major::kMN>(state, rounded_writes.step[k], along_time(stage.keys, k));
      }
      wgmma_commit();
      wgmma_wait<1>();
      fence_registers(out);
      store_transposed(stage.values, to_fragments(out, 1.0f / sqrtf(kDim)));
      wgmma_wait<0>();
      fence_registers(state);
      pipeline.release(chunk);
      rounded = to_fragments(state);
    }
  }
};

}  // namespace

extern "C" int hawkeye_run(const hawkeye_call* call) {
  ScanArguments arguments{};
  if (!is_gated_scan_call(call) || !describe_scan(arguments, call)) return HAWKEYE_UNSUPPORTED;
  arguments.gates = data<uint16_t>(call->in[3]);
  return call->in[0].shape[3] == 64 ? launch_scan<DeltaNet<64>>(call, arguments)
                                    : launch_scan<DeltaNet<128>>(call, arguments);
}
