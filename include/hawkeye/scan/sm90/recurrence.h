// The scan family (scan/hooks.h) as the two roles of scan/sm90/mainloop.h.
//
// Per chunk, with S the state before it and D the decays between its steps (decays.h):
//   writes = v,  or under the delta rule  solver (v - since_start k S),
//   solver = (I + diag(strength) strict_tril(D k k^T))^-1 diag(strength),
//   out = scale (since_start q S + tril(D q k^T) writes),
//   S = whole S + k^T (until_end writes).
// The solver and the scores do not depend on S, so two warpgroups take turns at them, ahead of the
// one that scans. They also apply features, and decays by key (key_decays.h), to q and k in place.
// Columns of S do not interact, so a head of 128 values is split over two blocks.
#ifndef HAWKEYE_SCAN_SM90_RECURRENCE_H
#define HAWKEYE_SCAN_SM90_RECURRENCE_H

#include <hawkeye/scan/delta_solve.h>
#include <hawkeye/scan/sm90/key_decays.h>
#include <hawkeye/scan/sm90/segments.h>

namespace hawkeye::families::scan::sm90 {

/// Without kWithOutputs it only summarizes its segment (segments.h). Blocks with a blockIdx.z of 1
/// then find the transition.
template <typename H, int kSize, bool kWithOutputs, bool kMulticast>
class Recurrence {
 public:
  static constexpr int kTiles = kSize / kChunk;
  static constexpr bool kOutputs = kWithOutputs, kInOrder = true;
  static constexpr bool kHasGates = HasStrength<H> || HasDecay<H> || HasKeyDecay<H>;
  static constexpr int kStages = 4, kPreparers = 1;
  static constexpr int kCluster = kMulticast ? kTiles : 1;
  static constexpr int kKeyBytes = (kOutputs ? 2 : 1) * kTiles * sizeof(ChunkTile);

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

  __device__ static void read_gates(ScanPipeline<Recurrence>& pipeline, const ScanTask& task,
                                    int chunk) {
    const auto own_pair = [&](auto hook) {
      return float2{gate(task, chunk, 2 * lane_index(), hook),
                    gate(task, chunk, 2 * lane_index() + 1, hook)};
    };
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
      if constexpr (kDelta)
        reinterpret_cast<float2*>(gates_in(stage).strengths)[lane_index()] = strengths;
      if constexpr (kByKey) gates_in(stage).sums.pairs[lane_index()] = sums;
      if constexpr (kDecays) gates_in(stage).sums.save(sums, decays_of(chunk));
    });
  }

  __device__ static void prepare(ScanPipeline<Recurrence>& pipeline, const ScanTask& task,
                                 int preparer) {
    pipeline.prepare_each(task, preparer, [&](Stage& stage, int chunk) {
      apply_features(stage, arguments(task).hooks, 1 + preparer);
      if constexpr (kByKey) {
        prepare_by_key(stage, task, chunk, 1 + preparer);
      } else {
        prepare_by_step(stage, task, 1 + preparer);
      }
    });
  }

  /// Every matrix here is transposed: its rows are value columns.
  __device__ static void scan(ScanPipeline<Recurrence>& pipeline, const ScanTask& task) {
    State state = {};
    load_state(state, task);
    fence_registers(state);
    Rounded rounded = to_fragments(state);
    float decay = 1;
    for (int chunk = 0; chunk < task.chunks; ++chunk) {
      Stage& stage = pipeline.acquire(chunk);
      if constexpr (kDecays) decay *= decays_of(chunk).whole();
      if constexpr (kByKey) decay *= stage.by_key.factors.of_key[threadIdx.x % kSize];
      if constexpr (kDelta) {
        correct(state, rounded, stage, decays_of(chunk), arguments(task).scale);
      } else {
        add(state, rounded, stage, decays_of(chunk), arguments(task).scale);
      }
      pipeline.release(chunk);
      rounded = to_fragments(state);
    }
    save_state(state, decay, task);
  }

 private:
  static constexpr bool kDelta = HasStrength<H>, kDecays = HasDecay<H>, kByKey = HasKeyDecay<H>;
  static_assert(!kByKey || !(kDelta || kDecays));
  using State = float[kSize / 2];
  using Rounded = Fragments<kSize / 16>;

  struct Gates {
    DecaySums sums;
    float strengths[kChunk];
  };

  /// In a block that the solve leaves alone until its last barrier.
  __device__ static Gates& gates_in(Stage& stage) {
    return reinterpret_cast<Gates&>(stage.exchange.blocks[3][0]);
  }

  __device__ static auto& arguments(const ScanTask& task) {
    return static_cast<const Arguments<H, kSize>&>(task.arguments);
  }

  /// Apart from the stages, whose tiles leave no gaps.
  __device__ static Decays& decays_of(uint32_t chunk) {
    __shared__ Decays decays[kStages];
    return decays[chunk % kStages];
  }

  __device__ static int sequence(const ScanTask& task) {
    return task.batch * task.arguments.heads + task.head;
  }

  /// A hook's value at a step of a chunk, or 0 past the end.
  __device__ __forceinline__ static float gate(const ScanTask& task, int chunk, int offset,
                                               auto hook) {
    const auto& in = arguments(task);
    const int wanted = kChunk * (task.first_chunk + chunk) + offset,
              step = min(wanted, in.steps - 1);
    const int64_t place = (int64_t{task.batch} * in.steps + step) * in.heads + task.head;
    const float value = hook(in.hooks, At{task.batch, step, task.head, place});
    return step == wanted ? value : 0;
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

  __device__ __forceinline__ static void prepare_by_step(Stage& stage, const ScanTask& task,
                                                         int barrier) {
    float gram[32], scores[32], factors[32];
    wgmma_fence();
    if constexpr (kDelta) issue_product(gram, stage.keys, stage.keys);
    if constexpr (kOutputs) issue_product(scores, stage.queries, stage.keys);
    wgmma_commit();
    constexpr bool kScales = kDecays && (kDelta || kOutputs);
    const float* own = gates_in(stage).strengths + 16 * warp_in_group() + lane_index() / 4;
    const float2 strengths = kDelta ? float2{own[0], own[8]} : float2{};
    if constexpr (kScales) {
      // The branch is always taken. Without it, ptxas moves this work behind the wait.
      if (task.arguments.heads > 0) gates_in(stage).sums.between(factors);
    }
    wgmma_wait<0>();
    if constexpr (kDelta) fence_registers(gram);
    if constexpr (kOutputs) fence_registers(scores);
#pragma unroll
    for (int i = 0; i < 32; ++i) {
      if constexpr (kScales && kDelta) gram[i] *= factors[i];
      if constexpr (kScales && kOutputs) scores[i] *= factors[i];
    }
    if constexpr (kOutputs) {
      mask_future(scores);
      store_tile(stage.scores, to_fragments(scores));
    }
    if constexpr (kDelta) {
      Fragments<4> solver;
      delta_solve::solve(solver.step, gram, strengths, stage.exchange, barrier);
      store_tile(stage.solver, solver);
    }
  }

  __device__ static bool finds_transition() { return kDelta && !kOutputs && blockIdx.z == 1; }

  /// Calls `use(element, value, key)`.
  __device__ __forceinline__ static void for_each(State& state, const ScanTask& task, auto use) {
    const int value = task.tile % kTiles * kChunk + 16 * warp_in_group() + lane_index() / 4;
    const int key = lane_index() % 4 * 2;
#pragma unroll
    for (int i = 0; i < kSize / 2; ++i)
      use(state[i], value + i / 2 % 2 * 8, key + i / 4 * 8 + i % 2);
  }

  __device__ __forceinline__ static void load_state(State& state, const ScanTask& task) {
    const auto& in = arguments(task);
    if (finds_transition()) {
      for_each(state, task, [](float& element, int value, int key) { element = value == key; });
    } else if (kOutputs && blockIdx.y > 0) {
      grid_dependency_wait();
      const auto& before = in.summary(sequence(task), blockIdx.y - 1).written;
      for_each(state, task,
               [&](float& element, int value, int key) { element = __ldcg(&before[value][key]); });
    } else if (blockIdx.y == 0 && in.first_state) {
      const float* first = in.first_state + int64_t{sequence(task)} * kSize * kSize;
      for_each(state, task,
               [&](float& element, int value, int key) { element = first[key * kSize + value]; });
    }
  }

  __device__ __forceinline__ static void save_state(State& state, float decay,
                                                    const ScanTask& task) {
    const auto& in = arguments(task);
    if constexpr (!kOutputs) {
      auto& summary = in.summary(sequence(task), blockIdx.y);
      auto* to = finds_transition() ? summary.transition : summary.written;
      for_each(state, task, [&](float element, int value, int key) { to[value][key] = element; });
      if (!kDelta && task.tile % kTiles == 0 && threadIdx.x % kWarpgroupThreads < kSize)
        summary.transition[0][threadIdx.x % kSize] = decay;
    } else if (static_cast<int>(blockIdx.y) == in.summarized && in.last_state) {
      float* last = in.last_state + int64_t{sequence(task)} * kSize * kSize;
      for_each(state, task,
               [&](float element, int value, int key) { last[key * kSize + value] = element; });
    }
  }

  __device__ __forceinline__ static void forget(State& state, const Decays& decays) {
    if constexpr (kDecays) {
      const float whole = decays.whole();
#pragma unroll
      for (float& element : state) element *= whole;
      fence_registers(state);
    }
  }

  __device__ __forceinline__ static void issue_update(State& state, const Fragments<4>& writes,
                                                      const Stage& stage) {
    wgmma_fence();
    issue_product_over_time(state, writes, stage.keys);
    wgmma_commit();
  }

  /// Once the product of the state and the queries is done.
  __device__ __forceinline__ static void age(float (&out)[32], const Decays& decays) {
    fence_registers(out);
    if constexpr (kDecays) decays.since_start.scale(out);
    fence_registers(out);
  }

  __device__ __forceinline__ static void issue_recall(float (&d)[32], const Rounded& rounded,
                                                      const ChunkTile* tiles) {
    wgmma_fence();
    issue_product(d, rounded, tiles);
    wgmma_commit();
  }

  __device__ __forceinline__ static void issue_local(float (&out)[32], const Fragments<4>& writes,
                                                     const Stage& stage) {
    wgmma_fence();
    issue_product(out, writes, &stage.scores, true);
    wgmma_commit();
  }

  /// A chunk that writes its values as they are.
  __device__ __forceinline__ static void add(State& state, const Rounded& rounded, Stage& stage,
                                             const Decays& decays, float scale) {
    float out[32];
    if constexpr (kOutputs) issue_recall(out, rounded, stage.queries);
    const Fragments<4> values = load_transposed(stage.values);
    Fragments<4> lasting = values;
    if constexpr (kDecays) {
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        uint32_t& pair = lasting.step[i / 4][i % 4];
        const float2 value = unpack_bf16(pair), factor = decays.until_end.of_pair(i);
        pair = pack_bf16(value.x * factor.x, value.y * factor.y);
      }
    }
    fence_fragments(lasting);
    forget(state, decays);
    if constexpr (kByKey) {
      stage.by_key.factors.scale(state);
      fence_registers(state);
    }
    if constexpr (kOutputs) wgmma_wait<0>();
    issue_update(state, lasting, stage);
    if constexpr (kOutputs) {
      age(out, decays);
      issue_local(out, values, stage);
    }
    wgmma_wait<0>();
    fence_registers(state);
    if constexpr (kOutputs) {
      fence_registers(out);
      store_transposed(stage.values, to_fragments(out, scale));
    }
  }

  /// A chunk of the delta rule. What is not on the way from one state to the next runs beside a
  /// product.
  __device__ __forceinline__ static void correct(State& state, const Rounded& rounded, Stage& stage,
                                                 const Decays& decays, float scale) {
    float recalled[32], out[32], writes[32];
    issue_recall(recalled, rounded, stage.keys);
    if constexpr (kOutputs) issue_recall(out, rounded, stage.queries);
    Fragments<4> errors = finds_transition() ? Fragments<4>{} : load_transposed(stage.values);
    wgmma_wait<kOutputs>();
    fence_registers(recalled);
    if constexpr (kDecays) decays.since_start.scale(recalled);
    subtract(errors, recalled);

    wgmma_fence();
    issue_product(writes, errors, &stage.solver);
    wgmma_commit();
    if constexpr (kOutputs) {
      wgmma_wait<1>();
      age(out, decays);
    }
    forget(state, decays);
    wgmma_wait<0>();
    fence_registers(writes);
    const Fragments<4> rounded_writes = to_fragments(writes);

    if constexpr (kOutputs) issue_local(out, rounded_writes, stage);
    if constexpr (kDecays) decays.until_end.scale(writes);
    issue_update(state, kDecays ? to_fragments(writes) : rounded_writes, stage);
    if constexpr (kOutputs) {
      wgmma_wait<1>();
      fence_registers(out);
      store_transposed(stage.values, to_fragments(out, scale));
    }
    wgmma_wait<0>();
    fence_registers(state);
  }
};

}  // namespace hawkeye::families::scan::sm90

#endif
