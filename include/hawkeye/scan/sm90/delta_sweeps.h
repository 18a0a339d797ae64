// The two scans behind the delta rule's gradients (delta_gradients.h), as roles of mainloop.h.
//
// Per chunk, with L = strict_tril(k k^T), B = diag(beta) and g the upstream gradient:
//   forwards    residuals = (I + L B)^-1 (v - k S),                      S += k^T B residuals;
//   backwards   corrections = -(I + L^T B)^-1 (triu(k q^T) g + k G),     G += k^T B corrections +
//   q^T g.
// S is the op's state. Up to the op's scale, G is its gradient, and the corrections are minus that
// of the writes. Each sweep leaves its result, and the state with which it entered each chunk.
// Neither waits for the other, and neither divides by beta, which may be 0.
#ifndef HAWKEYE_SCAN_SM90_DELTA_SWEEPS_H
#define HAWKEYE_SCAN_SM90_DELTA_SWEEPS_H

#include <hawkeye/scan/delta_solve.h>
#include <hawkeye/scan/sm90/chunk_gates.h>
#include <hawkeye/scan/sm90/decays.h>
#include <hawkeye/scan/sm90/mainloop.h>
#include <hawkeye/scan/sm90/saved_state.h>

namespace hawkeye::families::scan::sm90 {

/// Backwards, `v` is the upstream gradient.
template <int kSize>
struct SweepArguments : ScanArguments {
  SavedState<kSize>* states;  ///< [batch, chunk, head]

  __device__ int chunks() const { return ceil_div(steps, kChunk); }

  __device__ SavedState<kSize>& state(int batch, int chunk, int head) const {
    return states[(int64_t{batch} * chunks() + chunk) * heads + head];
  }

  /// Of a step, in a dense [batch, step, head].
  __device__ int64_t place(int batch, int step, int head) const {
    return (int64_t{batch} * steps + step) * heads + head;
  }

  __device__ ChunkGates betas(int batch, int chunk, int head) const {
    return {gates + place(batch, kChunk * chunk, head), heads, steps - kChunk * chunk};
  }
};

template <int kSize>
struct Sweeps {
  SweepArguments<kSize> forwards, backwards;
};

template <int kSize, bool kBackwards, bool kMulticast>
class DeltaSweep {
 public:
  static constexpr int kTiles = kSize / kChunk;
  static constexpr bool kOutputs = true;
  static constexpr int kStages = 4, kPreparers = 1;
  static constexpr int kCluster = kMulticast ? kTiles : 1;
  static constexpr int kKeyBytes = (kBackwards ? 2 : 1) * kTiles * sizeof(ChunkTile);

  struct Stage {
    ChunkTile queries[kTiles], keys[kTiles], values, scores;
    union {
      delta_solve::Exchange exchange;
      ChunkTile solver;
    };
  };

  __device__ static int chunk_in_time(const ScanTask& task, int place) {
    return kBackwards ? task.chunks - 1 - place : place;
  }

  __device__ static void load_keys(Stage& stage, const ScanTask& task, int step, Mbarrier& loaded) {
    load_head<kCluster>(stage.keys, task.arguments.k, task, step, loaded);
    if constexpr (kBackwards)
      load_head<kCluster>(stage.queries, task.arguments.q, task, step, loaded);
  }

  __device__ static void prepare(ScanPipeline<DeltaSweep>& pipeline, const ScanTask& task,
                                 int preparer) {
    const auto betas_of = [&](int chunk) {
      const int in_time = chunk_in_time(task, min(chunk, task.chunks - 1));
      return arguments(task).betas(task.batch, in_time, task.head);
    };
    ChunkGates next = betas_of(preparer);
    pipeline.prepare_each(task, preparer, [&](Stage& stage, int chunk) {
      float gram[32], scores[32];
      wgmma_fence();
      issue_product(gram, stage.keys, stage.keys);
      if constexpr (kBackwards) issue_product(scores, stage.keys, stage.queries);
      wgmma_commit();
      const ChunkGates betas = next;
      if (warp_index() % 4 == 0) strengths_of(chunk).set(betas.own_pair());
      next = betas_of(chunk + 2);
      wgmma_wait<0>();
      fence_registers(gram);
      if constexpr (kBackwards) {
        fence_registers(scores);
        mask_part<ChunkPart::kPast>(scores);
        store_tile(stage.scores, to_fragments(scores));
      }
      // With beta in the columns, the solve gives the transpose of the backward sweep's inverse.
      kBackwards ? betas.scale_columns(gram) : betas.scale_rows(gram);
      Fragments<4> solver;
      delta_solve::solve(solver.step, gram, {1, 1}, stage.exchange, 1 + preparer);
      kBackwards ? store_transposed(stage.solver, solver) : store_tile(stage.solver, solver);
    });
  }

  /// Every matrix here is transposed: its rows are value columns.
  __device__ static void scan(ScanPipeline<DeltaSweep>& pipeline, const ScanTask& task) {
    float state[kSize / 2] = {};
    fence_registers(state);
    for (int chunk = 0; chunk < task.chunks; ++chunk) {
      const auto rounded = to_fragments(state);
      Stage& stage = pipeline.acquire(chunk);
      float recalled[32], solved[32];
      wgmma_fence();
      issue_product(recalled, rounded, stage.keys);
      const Fragments<4> values = load_transposed(stage.values);
      if constexpr (kBackwards) {
        wgmma_fence();
        issue_product(recalled, values, &stage.scores, true);
      }
      wgmma_commit();
      if constexpr (kBackwards) {
        issue_product_over_time(state, values, stage.queries);
        wgmma_commit();
      }
      wgmma_wait<kBackwards>();
      fence_registers(recalled);
      Fragments<4> errors = kBackwards ? Fragments<4>{} : values;
      subtract(errors, recalled);

      wgmma_fence();
      issue_product(solved, errors, &stage.solver);
      wgmma_commit();
      arguments(task)
          .state(task.batch, chunk_in_time(task, chunk), task.head)
          .store_transposed(rounded, task.tile % kTiles);
      wgmma_wait<0>();
      fence_registers(solved);
      const Fragments<4> result = to_fragments(solved);
      strengths_of(chunk).scale(solved);
      const Fragments<4> writes = to_fragments(solved);

      wgmma_fence();
      issue_product_over_time(state, writes, stage.keys);
      wgmma_commit();
      store_transposed(stage.values, result);
      wgmma_wait<0>();
      fence_registers(state);
      pipeline.release(chunk);
    }
  }

 private:
  __device__ static auto& arguments(const ScanTask& task) {
    return static_cast<const SweepArguments<kSize>&>(task.arguments);
  }

  /// Apart from the stages, whose tiles leave no gaps.
  __device__ static StepFactors& strengths_of(uint32_t chunk) {
    __shared__ StepFactors strengths[kStages];
    return strengths[chunk % kStages];
  }
};

/// blockIdx.z is the direction.
template <int kSize, bool kMulticast>
__global__ void __launch_bounds__(kScanThreads, 1)
    delta_sweeps(const __grid_constant__ Sweeps<kSize> sweeps) {
  if (blockIdx.z == 0) {
    run_scan<DeltaSweep<kSize, true, kMulticast>>(sweeps.backwards, blockIdx.x);
  } else {
    run_scan<DeltaSweep<kSize, false, kMulticast>>(sweeps.forwards, blockIdx.x);
  }
}

}  // namespace hawkeye::families::scan::sm90

#endif
