// What the scan family (recurrence.h) does to a chunk ahead of the warpgroup that scans: its loads,
// its gates, and the two warpgroups that take turns at its scores and its solver. Those also apply
// features, and decays by key (key_decays.h), to q and k in place.
#ifndef HAWKEYE_SCAN_SM90_PREPARATION_H
#define HAWKEYE_SCAN_SM90_PREPARATION_H

#include <hawkeye/scan/delta_solve.h>
#include <hawkeye/scan/sm90/key_decays.h>
#include <hawkeye/scan/sm90/segments.h>

#include <type_traits>

namespace hawkeye::families::scan::sm90 {

template <typename H, int kSize, bool kWithOutputs, bool kMulticast>
struct Preparation {
  static constexpr bool kDelta = HasStrength<H>, kDecays = HasDecay<H>, kByKey = HasKeyDecay<H>;
  static_assert(!kByKey || !(kDelta || kDecays));

  static constexpr int kTiles = kSize / kChunk;
  static constexpr bool kOutputs = kWithOutputs, kInOrder = true;
  static constexpr bool kHasGates = kDelta || kDecays || kByKey;
  static constexpr int kStages = 4, kPreparers = 1;
  static constexpr int kCluster = kMulticast ? kTiles : 1;
  static constexpr int kKeyBytes = (kOutputs ? 2 : 1) * kTiles * sizeof(ChunkTile);

  using Notes = ChunkDecays<std::conditional_t<kDelta, StepFactors, SplitFactors>>;

  struct Stage {
    ChunkTile queries[kTiles], keys[kTiles], values, scores;
    union {
      delta_solve::Exchange exchange;
      ChunkTile solver;
      struct {
        KeyFactors<kSize> factors;
        typename KeyDecays<kSize>::Totals totals;
      } by_key;
    };
  };

  __device__ static void load_keys(Stage& stage, const ScanTask& task, int step, Mbarrier& loaded) {
    load_head<kCluster>(stage.keys, task.arguments.k, task, step, loaded);
    if constexpr (kOutputs)
      load_head<kCluster>(stage.queries, task.arguments.q, task, step, loaded);
  }

  __device__ static void read_gates(auto& pipeline, const ScanTask& task, int chunk) {
    const auto own_pair = [&](auto hook) { return gate_pair(task, chunk, hook); };
    float2 strengths, sums;
    if constexpr (kByKey) {
      // The preparers read these. A sample, which is stored and not used, brings them into L2.
      sums = {};
#pragma unroll
      for (int key = 0; key < kSize; key += 16) {
        const float2 pair =
            own_pair([&](const auto& hooks, At at) { return hooks.key_log_decay(at, key); });
        sums = {sums.x + pair.x, sums.y + pair.y};
      }
    }
    if constexpr (kDelta)
      strengths = own_pair([](const auto& hooks, At at) { return hooks.strength(at); });
    if constexpr (kDecays)
      sums =
          DecaySums::add_up(own_pair([](const auto& hooks, At at) { return hooks.log_decay(at); }));
    pipeline.give_gates(chunk, [&](Stage& stage) {
      if constexpr (kDelta) gates_in(stage).strengths.set(strengths);
      if constexpr (kByKey || kDecays) gates_in(stage).sums.pairs[lane_index()] = sums;
      if constexpr (kDecays) pipeline.notes[chunk % kStages].set(sums);
    });
  }

  __device__ static void prepare(auto& pipeline, const ScanTask& task, int preparer) {
    pipeline.prepare_each(task, preparer, [&](Stage& stage, int chunk) {
      apply_features(stage, arguments(task).hooks, 1 + preparer);
      if constexpr (kByKey) {
        prepare_by_key(stage, task, chunk, 1 + preparer);
      } else {
        prepare_by_step(stage, 1 + preparer);
      }
    });
  }

  struct Gates {
    DecaySums sums;
    StepFactors strengths;
  };

  /// In a block that the solve leaves alone until its last barrier.
  __device__ static Gates& gates_in(Stage& stage) {
    return reinterpret_cast<Gates&>(stage.exchange.blocks[3][0]);
  }

  __device__ static auto& arguments(const ScanTask& task) {
    return static_cast<const Arguments<H, kSize>&>(task.arguments);
  }

  /// A step of a chunk, or the last one if that is past the end.
  __device__ static At nearest(const ScanTask& task, int chunk, int offset) {
    const ScanArguments& in = task.arguments;
    const int step = min(kChunk * (task.first_chunk + chunk) + offset, in.steps - 1);
    return {task.batch, step, task.head,
            (int64_t{task.batch} * in.steps + step) * in.heads + task.head};
  }

  /// A hook's value there, or 0 past the end.
  __device__ __forceinline__ static float gate(const ScanTask& task, int chunk, int offset,
                                               auto hook) {
    const At at = nearest(task, chunk, offset);
    const float value = hook(arguments(task).hooks, at);
    return at.step == kChunk * (task.first_chunk + chunk) + offset ? value : 0;
  }

  /// At steps 2 l and 2 l + 1, for lane l.
  __device__ __forceinline__ static float2 gate_pair(const ScanTask& task, int chunk, auto hook) {
    return {gate(task, chunk, 2 * lane_index(), hook),
            gate(task, chunk, 2 * lane_index() + 1, hook)};
  }

  __device__ __forceinline__ static void apply_features(Stage& stage, const H& hooks, int barrier) {
    constexpr bool kOnQueries = HasQueryFeature<H> && kOutputs;
    if constexpr (kOnQueries)
      map_elements(stage.queries, [&](float x) { return hooks.query_feature(x); });
    if constexpr (HasKeyFeature<H>)
      map_elements(stage.keys, [&](float x) { return hooks.key_feature(x); });
    if constexpr (kOnQueries || HasKeyFeature<H>) {
      fence_proxy_async();
      named_barrier_sync(barrier, kWarpgroupThreads);
    }
  }

  __device__ __forceinline__ static void prepare_by_key(Stage& stage, const ScanTask& task,
                                                        int chunk, int barrier) {
    const auto log_decay = [&](int step, int key) {
      return gate(task, chunk, step,
                  [&](const auto& hooks, At at) { return hooks.key_log_decay(at, key); });
    };
    const KeyDecays<kSize> decays(log_decay, stage.by_key.totals, barrier);
    if constexpr (kOutputs) {
      decays.scale_and_score(stage.queries, stage.keys, &stage.scores, log_decay);
    } else {
      decays.scale_keys(stage.keys);
    }
    decays.save(stage.by_key.factors);
  }

  /// Returns the scores. Under the delta rule, `gram` gets what the solve needs of k k^T, with the
  /// decays too. Calls `once_read()` when this warp is done with q and k.
  __device__ __forceinline__ static Fragments<4> find_products(float (&gram)[32],
                                                               const Stage& stage,
                                                               const DecaySums& sums,
                                                               auto once_read) {
    float scores[32];
    wgmma_fence();
    if constexpr (kDelta) issue_product(gram, stage.keys, stage.keys);
    if constexpr (kOutputs) issue_product(scores, stage.queries, stage.keys);
    wgmma_commit();
    wgmma_wait<0>();
    if constexpr (kDelta) fence_registers(gram);
    if constexpr (kOutputs) fence_registers(scores);
    once_read();
    Fragments<4> rounded;
    by_place_in_group([&]<int kWarp>() __attribute__((always_inline)) {
#pragma unroll
      for (int block = 0; block < 4; ++block) {
        const bool has_scores = kOutputs && block <= kWarp, has_gram = kDelta && block >= kWarp;
        float own[8] = {};
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          const int element = 8 * block + i;
          const float factor =
              kDecays && (has_gram || has_scores) ? sums.between<kWarp>(element) : 1;
          if (has_gram) gram[element] *= factor;
          if (has_scores) own[i] = is_future<kWarp>(element) ? 0 : scores[element] * factor;
        }
#pragma unroll
        for (int i = 0; i < 4; ++i)
          rounded.step[block][i] = has_scores ? pack_bf16(own[2 * i], own[2 * i + 1]) : 0;
      }
    });
    return rounded;
  }

  __device__ __forceinline__ static void prepare_by_step(Stage& stage, int barrier) {
    const float2 strengths = kDelta ? gates_in(stage).strengths.of_rows() : float2{};
    float gram[32];
    const Fragments<4> scores = find_products(gram, stage, gates_in(stage).sums, [] {});
    if constexpr (kOutputs) store_tile(stage.scores, scores);
    if constexpr (kDelta) {
      Fragments<4> solver;
      delta_solve::solve(solver.step, gram, strengths, stage.exchange, barrier);
      store_tile(stage.solver, solver);
    }
  }
};

}  // namespace hawkeye::families::scan::sm90

#endif
