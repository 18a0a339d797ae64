// The scan family (scan/hooks.h) as an Op of scan/sm90/mainloop.h: the role that scans.
//
// Per chunk, with S the state before it and D the decays between its steps (decays.h):
//   writes = v,  or under the delta rule  solver (v - since_start k S),
//   solver = (I + diag(strength) strict_tril(D k k^T))^-1 diag(strength),
//   out = scale (since_start q S + tril(D q k^T) writes),
//   S = whole S + k^T (until_end writes).
// The solver and the scores do not depend on S, so other warpgroups find them (preparation.h).
// Columns of S do not interact, so a head of 128 values is split over two blocks.
#ifndef HAWKEYE_SCAN_SM90_RECURRENCE_H
#define HAWKEYE_SCAN_SM90_RECURRENCE_H

#include <hawkeye/scan/sm90/preparation.h>

namespace hawkeye::families::scan::sm90 {

/// Without kWithOutputs it only summarizes its segment (segments.h). Blocks with a blockIdx.z of 1
/// then find the transition.
template <typename H, int kSize, bool kWithOutputs, bool kMulticast>
class Recurrence : public Preparation<H, kSize, kWithOutputs, kMulticast> {
  using Base = Preparation<H, kSize, kWithOutputs, kMulticast>;

 public:
  using Base::arguments, Base::kByKey, Base::kDecays, Base::kDelta, Base::kOutputs, Base::kTiles;
  using typename Base::Notes, typename Base::Stage;

  /// Every matrix here is transposed: its rows are value columns.
  __device__ static void scan(auto& shared, const ScanTask& task) {
    auto& pipeline = with_kept_address(shared);
    State state = {};
    load_state(state, task);
    fence_registers(state);
    float decay = 1;
    bool is_ready = false;
    for (uint32_t chunk = 0; static_cast<int>(chunk) < task.chunks; ++chunk) {
      wgmma_wait<0>();  // None is under way, but ptxas forgets that here, and would wait later.
      if (!is_ready) pipeline.acquire(chunk);
      Stage& stage = pipeline.stages[chunk % Base::kStages];
      const Notes& decays = pipeline.notes[chunk % Base::kStages];
      const Rounded rounded = to_fragments(state);
      if constexpr (kDecays && !kOutputs) decay *= decays.whole();
      if constexpr (kByKey) decay *= stage.by_key.factors.of_key[threadIdx.x % kSize];
      if constexpr (kDelta) {
        correct(state, rounded, stage, decays, arguments(task).scale);
      } else {
        add(state, rounded, stage, decays, arguments(task).scale);
      }
      is_ready = pipeline.is_ready(chunk + 1);
      wgmma_wait<0>();
      fence_registers(state);
      pipeline.release(chunk);
    }
    save_state(state, decay, task);
  }

 private:
  using State = float[kSize / 2];
  using Rounded = Fragments<kSize / 16>;

  /// In a cluster, ptxas would find the address anew in every chunk, from a slow special register.
  template <typename T>
  __device__ static T& with_kept_address(T& shared) {
    return *static_cast<T*>(
        __cvta_shared_to_generic(__shfl_sync(kAllLanes, shared_address(&shared), 0)));
  }

  __device__ static int sequence(const ScanTask& task) {
    return task.batch * task.arguments.heads + task.head;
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

  __device__ __forceinline__ static void forget(State& state, const Notes& decays) {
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
  __device__ __forceinline__ static void age(float (&out)[32], const LaneFactors& since_start) {
    fence_registers(out);
    if constexpr (kDecays) since_start.scale(out);
    fence_registers(out);
  }

  /// Beside the update, which follows the local product.
  __device__ __forceinline__ static void write_out(float (&out)[32], Stage& stage, float scale) {
    wgmma_wait<1>();
    fence_registers(out);
    store_transposed(stage.values, to_fragments(out, scale));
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

  /// A chunk that writes its values as they are. Like `correct`, it leaves the update under way.
  __device__ __forceinline__ static void add(State& state, const Rounded& rounded, Stage& stage,
                                             const Notes& decays, float scale) {
    float out[32];
    const Fragments<4> values = load_transposed(stage.values);
    if constexpr (kOutputs) issue_recall(out, rounded, stage.queries);
    Fragments<4> lasting = values;
    if constexpr (kDecays) lasting = decays.until_end.scaled(values);
    fence_fragments(lasting);
    forget(state, decays);
    if constexpr (kByKey) {
      stage.by_key.factors.scale(state);
      fence_registers(state);
    }
    if constexpr (kOutputs) {
      wgmma_wait<0>();
      age(out, decays.since_start.of_lane());
      issue_local(out, values, stage);
    }
    issue_update(state, lasting, stage);
    if constexpr (kOutputs) write_out(out, stage, scale);
  }

  /// A chunk of the delta rule. What is not on the way from one state to the next runs beside a
  /// product.
  __device__ __forceinline__ static void correct(State& state, const Rounded& rounded, Stage& stage,
                                                 const Notes& decays, float scale) {
    float recalled[32], out[32], writes[32], errors[32];
    issue_recall(recalled, rounded, stage.keys);
    const Fragments<4> values = finds_transition() ? Fragments<4>{} : load_transposed(stage.values);
    const LaneFactors since_start = decays.since_start.of_lane();
    if constexpr (kOutputs) issue_recall(out, rounded, stage.queries);
    from_fragments(errors, values);
    wgmma_wait<kOutputs>();
    fence_registers(recalled);
#pragma unroll
    for (int i = 0; i < 32; ++i)
      errors[i] = fmaf(-recalled[i], kDecays ? since_start[i] : 1, errors[i]);
    const Fragments<4> rounded_errors = to_fragments(errors);

    wgmma_fence();
    issue_product(writes, rounded_errors, &stage.solver);
    wgmma_commit();
    if constexpr (kOutputs) {
      wgmma_wait<1>();
      age(out, since_start);
    }
    const LaneFactors until_end = decays.until_end.of_lane();
    forget(state, decays);
    wgmma_wait<0>();
    fence_registers(writes);
    const Fragments<4> rounded_writes = to_fragments(writes);

    if constexpr (kOutputs) issue_local(out, rounded_writes, stage);
    if constexpr (kDecays) until_end.scale(writes);
    issue_update(state, kDecays ? to_fragments(writes) : rounded_writes, stage);
    if constexpr (kOutputs) write_out(out, stage, scale);
  }
};

}  // namespace hawkeye::families::scan::sm90

#endif
