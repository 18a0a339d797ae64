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
#include <hawkeye/scan/sm90/states.h>

namespace hawkeye::families::scan::sm90 {

/// Without kWithOutputs it only summarizes its segment (states.h).
template <typename H, int kSize, bool kWithOutputs, bool kMulticast>
class Recurrence : public Preparation<H, kSize, kWithOutputs, kMulticast> {
  using Base = Preparation<H, kSize, kWithOutputs, kMulticast>;
  using Ends = States<H, kSize, kWithOutputs>;

 public:
  using Base::arguments, Base::kByKey, Base::kDecays, Base::kDelta, Base::kOutputs;
  using typename Base::Notes, typename Base::Stage;

  /// Every matrix here is transposed: its rows are value columns.
  __device__ static void scan(auto& shared, const ScanTask& task) {
    auto& pipeline = at_opaque_address(shared);
    State state = {};
    Ends::load(state, arguments(task), task);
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
    Ends::save(state, decay, arguments(task), task);
  }

 private:
  using State = typename Ends::State;
  static constexpr int kDepth = kSize / 16;  ///< In steps of a product over the keys.
  using Rounded = Fragments<kDepth>;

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

  __device__ __forceinline__ static void write_out(const float (&out)[32], Stage& stage,
                                                   float scale) {
    store_transposed(stage.values, to_fragments(out, scale));
  }

  template <int kFirst = 0, int kEnd = kDepth>
  __device__ __forceinline__ static void issue_recall(float (&d)[32], const Rounded& rounded,
                                                      const ChunkTile* tiles) {
    wgmma_fence();
#pragma unroll
    for (int k = kFirst; k < kEnd; ++k)
      wgmma_bf16(d, rounded.step[k], along_columns(tiles, k), k > 0);
    wgmma_commit();
  }

  __device__ __forceinline__ static void issue_local(float (&d)[32], const Fragments<4>& writes,
                                                     const Stage& stage, bool accumulate) {
    wgmma_fence();
    issue_product(d, writes, &stage.scores, accumulate);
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
      const LaneFactors ages = decays.since_start.of_lane();
      fence_registers(out);
      if constexpr (kDecays) ages.scale(out);
      fence_registers(out);
      issue_local(out, values, stage, true);
    }
    issue_update(state, lasting, stage);
    if constexpr (kOutputs) {
      wgmma_wait<1>();
      fence_registers(out);
      write_out(out, stage, scale);
    }
  }

  /// A chunk of the delta rule. The products for the outputs fill the gaps on the way from one
  /// state to the next, and the warps wait for them only at the end.
  __device__ __forceinline__ static void correct(State& state, const Rounded& rounded, Stage& stage,
                                                 const Notes& decays, float scale) {
    float recalled[32], out[32], writes[32], errors[32], local[32];
    issue_recall(recalled, rounded, stage.keys);
    const Fragments<4> values =
        Ends::finds_transition() ? Fragments<4>{} : load_transposed(stage.values);
    const LaneFactors since_start = decays.since_start.of_lane();
    forget(state, decays);
    if constexpr (kDecays) end_basic_block(decays.whole() < 0);
    if constexpr (kOutputs) issue_recall<0, kDepth / 2>(out, rounded, stage.queries);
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
    if constexpr (kOutputs) issue_recall<kDepth / 2, kDepth>(out, rounded, stage.queries);
    const LaneFactors until_end = decays.until_end.of_lane();
    wgmma_wait<kOutputs>();
    fence_registers(writes);
    const Fragments<4> rounded_writes = to_fragments(writes);

    if constexpr (kOutputs) issue_local(kDecays ? local : out, rounded_writes, stage, !kDecays);
    if constexpr (kDecays) until_end.scale(writes);
    issue_update(state, kDecays ? to_fragments(writes) : rounded_writes, stage);
    if constexpr (kOutputs) {
      const LaneFactors ages = decays.since_start.of_lane();  // Again, for want of registers.
      wgmma_wait<1>();
      fence_registers(out);
      if constexpr (kDecays) {
        fence_registers(local);
#pragma unroll
        for (int i = 0; i < 32; ++i) out[i] = fmaf(out[i], ages[i], local[i]);
      }
      write_out(out, stage, scale);
    }
  }
};

}  // namespace hawkeye::families::scan::sm90

#endif
