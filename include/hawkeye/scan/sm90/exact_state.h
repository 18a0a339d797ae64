// A pass of the scan family that finds only the last state, and to FP32's limits. Each operand that
// BF16 does not hold is split into a high and a low part.
//
// With no outputs to give, every write can be aged to the end of its chunk at once. That leaves no
// decay in the solve. Per chunk:
//   S = whole S,
//   writes = until_end v,  or under the delta rule  solver (until_end v - k S),
//   solver = (I + diag(strength) strict_tril(k k^T))^-1 diag(strength),
//   S += k^T writes.
#ifndef HAWKEYE_SCAN_SM90_EXACT_STATE_H
#define HAWKEYE_SCAN_SM90_EXACT_STATE_H

#include <hawkeye/scan/exact_solve.h>
#include <hawkeye/scan/sm90/preparation.h>
#include <hawkeye/scan/sm90/states.h>

namespace hawkeye::families::scan::sm90 {

/// The low parts of the keys take the queries' tiles. The solver's take the scores'.
template <typename H, int kSize, bool kMulticast>
class ExactState : public Preparation<H, kSize, false, kMulticast> {
  using Base = Preparation<H, kSize, false, kMulticast>;
  using Ends = States<H, kSize, false>;

 public:
  using Base::arguments, Base::kByKey, Base::kDecays, Base::kDelta, Base::kStages;
  using typename Base::Stage;
  static constexpr bool kBesidePrevious = true;

  struct Notes {
    StepFactors until_end, strengths;
    float whole;
  };

  __device__ static void read_gates(auto& pipeline, const ScanTask& task, int chunk) {
    if constexpr (kByKey) {
      Base::read_gates(pipeline, task, chunk);
    } else {
      float2 strengths = {}, logs = {};
      if constexpr (kDelta)
        strengths = Base::gate_pair(task, chunk, [](auto& all, At at) { return all.strength(at); });
      if constexpr (kDecays)
        logs = Base::gate_pair(task, chunk, [](auto& all, At at) { return all.log_decay(at); });
      // Summed from the end, so that a strong decay costs the steps after it no digits.
      const float second = decay_bits(logs.y), both = decay_bits(logs.x) + second;
      const float later = sum_of_later_lanes(both);
      pipeline.give_gates(chunk, [&](Stage& /*stage*/) {
        Notes& notes = pipeline.notes[chunk % kStages];
        notes.strengths.set(strengths);
        notes.until_end.set({exp2_approx(later + second), exp2_approx(later)});
        if (lane_index() == 0) notes.whole = exp2_approx(later + both);
      });
    }
  }

  __device__ static void prepare(auto& pipeline, const ScanTask& task, int preparer) {
    pipeline.prepare_each(task, preparer, [&](Stage& stage, int chunk) {
      if constexpr (kSplitsKeys) split_keys(stage, task, chunk);
      if constexpr (kDelta)
        solve(stage, pipeline.notes[chunk % kStages].strengths.of_rows(), 1 + preparer);
    });
  }

  __device__ static void scan(auto& pipeline, const ScanTask& task) {
    float state[kSize / 2] = {}, decay = 1;
    Ends::load(state, arguments(task), task);
    for (int chunk = 0; chunk < task.chunks; ++chunk) {
      const Stage& stage = pipeline.acquire(chunk);
      const Notes& notes = pipeline.notes[chunk % kStages];
      float writes[32], update[kSize / 2];
      from_fragments(writes,
                     Ends::finds_transition() ? Fragments<4>{} : load_transposed(stage.values));
      if constexpr (kDecays) {
        notes.until_end.scale(writes);
        decay *= notes.whole;
#pragma unroll
        for (float& element : state) element *= notes.whole;
      } else if constexpr (kByKey) {
        decay *= stage.by_key.factors.of_key[threadIdx.x % kSize];
        stage.by_key.factors.scale(state);
      }
      if constexpr (kDelta) correct(writes, state, stage);
      // The tensor cores cut their sums short, so the state would shrink if it were the
      // accumulator.
      multiply<Major::kMN, kDelta || kDecays, kSplitsKeys>(update, writes, stage.keys,
                                                           stage.queries);
      pipeline.release(chunk);
#pragma unroll
      for (int i = 0; i < kSize / 2; ++i) state[i] += update[i];
    }
    grid_dependency_wait();
    Ends::save(state, decay, arguments(task), task);
  }

 private:
  static constexpr bool kSplitsKeys = kByKey || HasKeyFeature<H>;

  __device__ static float sum_of_later_lanes(float own) {
    const auto from_later = [](float value, int apart) {
      const float later = __shfl_sync(kAllLanes, value, (lane_index() + apart) & 31);
      return lane_index() + apart < 32 ? later : 0;
    };
    float sum = from_later(own, 1);
#pragma unroll
    for (int apart = 1; apart < 32; apart *= 2) sum += from_later(sum, apart);
    return sum;
  }

  /// d = a b^T, or with Major::kMN d = a b.
  template <Major kMajor, bool kSplitsA, bool kSplitsB, int kResults, int kCount>
  __device__ __forceinline__ static void multiply(float (&d)[kResults], const float (&a)[kCount],
                                                  const ChunkTile* b, const ChunkTile* low_b) {
    const auto issue = [&](const auto& part, const ChunkTile* tiles, bool accumulate) {
      if constexpr (kMajor == Major::kK) {
        issue_product(d, part, tiles, accumulate);
      } else {
        issue_product_over_time(d, part, tiles, accumulate);
      }
    };
    const auto high = to_fragments(a);
    wgmma_fence();
    issue(high, b, false);
    if constexpr (kSplitsB) issue(high, low_b, true);
    if constexpr (kSplitsA) {
      const auto low = low_part(a, high);
      wgmma_fence();
      issue(low, b, true);
    }
    wgmma_commit();
    wgmma_wait<0>();
    fence_registers(d);
  }

  __device__ __forceinline__ static void correct(float (&writes)[32],
                                                 const float (&state)[kSize / 2],
                                                 const Stage& stage) {
    float errors[32];
    multiply<Major::kK, true, kSplitsKeys>(errors, state, stage.keys, stage.queries);
#pragma unroll
    for (int i = 0; i < 32; ++i) errors[i] = writes[i] - errors[i];
    multiply<Major::kK, true, true>(writes, errors, &stage.solver, &stage.scores);
  }

  /// A thread takes one key back through the chunk.
  __device__ __forceinline__ static void split_keys(Stage& stage, const ScanTask& task, int chunk) {
    constexpr int kBatch = 32;
    const int key = threadIdx.x % kWarpgroupThreads;
    if (key >= kSize) return;
    const H& hooks = arguments(task).hooks;
    const auto element = [&](ChunkTile* tiles, int step) -> uint16_t& {
      return *reinterpret_cast<uint16_t*>(tiles[key / kChunk].bytes +
                                          swizzled_offset(step, key % kChunk * 2));
    };
    float later = 0;
#pragma unroll 1
    for (int first = kChunk - kBatch; first >= 0; first -= kBatch) {
      float logs[kBatch] = {}, keys[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        keys[i] = unpack_bf16(element(stage.keys, first + i)).x;
        if constexpr (kByKey) {
          logs[i] = Base::gate(task, chunk, first + i,
                               [&](auto& all, At at) { return all.key_log_decay(at, key); });
        }
      }
#pragma unroll
      for (int i = kBatch - 1; i >= 0; --i) {
        if constexpr (HasKeyFeature<H>) keys[i] = hooks.key_feature(keys[i]);
        if constexpr (kByKey) keys[i] *= exp2_approx(later);
        later += decay_bits(logs[i]);
        const uint32_t high = pack_bf16(keys[i], 0);
        element(stage.keys, first + i) = high;
        element(stage.queries, first + i) = pack_bf16(keys[i] - unpack_bf16(high).x, 0);
      }
    }
    if constexpr (kByKey) stage.by_key.factors.of_key[key] = exp2_approx(later);
  }

  __device__ __forceinline__ static void solve(Stage& stage, float2 strengths, int barrier) {
    if constexpr (kSplitsKeys) {
      fence_proxy_async();
      named_barrier_sync(barrier, kWarpgroupThreads);
    }
    float gram[32];
    wgmma_fence();
    issue_product(gram, stage.keys, stage.keys);
    if constexpr (kSplitsKeys) {
      issue_product(gram, stage.keys, stage.queries, true);
      issue_product(gram, stage.queries, stage.keys, true);
    }
    wgmma_commit();
    wgmma_wait<0>();
    fence_registers(gram);
    auto& exchange = reinterpret_cast<exact_solve::Exchange&>(stage.scores);  // And the solver.
    Fragments<4> high, low;
    exact_solve::solve(high, low, gram, strengths, exchange, barrier);
    store_tile(stage.solver, high);
    store_tile(stage.scores, low);
  }
};

}  // namespace hawkeye::families::scan::sm90

#endif
