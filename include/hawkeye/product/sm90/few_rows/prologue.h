// The rows family (rows/hooks.h) inside the loop for few rows (mainloop.h), for
// product/from_rows.h. The consumers share out the rows. They reduce whole rows, and keep only
// their block's steps.
#ifndef HAWKEYE_PRODUCT_SM90_FEW_ROWS_PROLOGUE_H
#define HAWKEYE_PRODUCT_SM90_FEW_ROWS_PROLOGUE_H

#include <hawkeye/product/sm90/few_rows/plan.h>
#include <hawkeye/rows/device/access.h>
#include <hawkeye/sm90/tma.h>

namespace hawkeye::families::product::sm90::few_rows {

/// One consumer thread's part of a row. Threads past the last row repeat it, and store nothing.
template <typename Shape>
class PrologueRow {
  using RowHooks = typename Shape::Prologue;
  static constexpr int kRun = 8, kRuns = RowHooks::kShape.widest / kRun;
  static constexpr int kMostRows = Shape::Op::kMostRows;
  static constexpr int kLanes = Shape::kConsumerThreads / (kMostRows > 4   ? 8
                                                           : kMostRows > 2 ? 4
                                                                           : kMostRows);
  static constexpr int kWarps = kLanes / 32, kRounds = ceil_div(kRuns, kLanes);
  static constexpr int kInFlight = kRounds < 8 ? kRounds : 8, kBarrier = 1;

  static_assert(RowHooks::kShape.exact && RowHooks::kShape.run == kRun);

 public:
  static constexpr int width = RowHooks::kShape.widest;
  int64_t index;

  /// After grid_dependency_wait.
  __device__ PrologueRow(const Plan& plan, const Share& share, Shared<Shape>& shared)
      : share_(share), a_(shared.computed_a(plan.stages)), thread_(threadIdx.x) {
    asm volatile("" : "+r"(thread_));  // Keeps every load after that wait.
    index = ::min(thread_ / kLanes, plan.rows - 1);
  }

  template <typename T>
  __device__ const T* keep(const T* from) const {
    return from;
  }

  __device__ __forceinline__ float sum(auto f) {
    return reduce(0, f, [](float a, float b) { return a + b; });
  }

  __device__ __forceinline__ float max(auto f) {
    return reduce(-math::kInfinity, f, [](float a, float b) { return math::max(a, b); });
  }

  __device__ __forceinline__ float min(auto f) {
    return -max([&](auto& at) { return -static_cast<float>(f(at)); });
  }

  __device__ __forceinline__ rows::Exponentials exponentials(auto f) {
    const float largest = math::max(max(f), rows::kLowest);
    return {largest, sum([&](auto& at) { return math::exp(math::difference(f(at), largest)); })};
  }

  /// Returns once all consumers' rows are ready for wgmma.
  __device__ __forceinline__ void each(auto f) {
    constexpr int kBatch = kInFlight < 4 ? kInFlight : 4, kStepRuns = Shape::kStepDepth / kRun;
    const int first = share_.first_step * kStepRuns, count = share_.steps * kStepRuns;
#pragma unroll 1
    for (int start = thread_ % kLanes; start < count; start += kBatch * kLanes) {
      uint4 runs[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int run = first + ::min(start + i * kLanes, count - 1);
        runs[i] = stored_by(f, ::min(run, kRuns - 1));
        if (kRuns % kStepRuns != 0 && run >= kRuns) runs[i] = {};
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int run = start + i * kLanes;
        if (run < count && index == thread_ / kLanes) a_[run * Shape::kRunPitch + index] = runs[i];
      }
    }
    fence_proxy_async();
    named_barrier_sync(kBarrier, Shape::kConsumerThreads);
  }

 private:
  struct Storing : rows::At<kRun> {
    float value = 0;

    __device__ void store(typename Shape::Operand* /*to*/, float stored) { value = stored; }
  };

  __device__ rows::At<kRun> element(int run, int lane) const {
    return {index, run * kRun, run * kRun + lane, 0, lane, 0};
  }

  __device__ __forceinline__ uint4 stored_by(auto f, int run) const {
    uint32_t pairs[kRun / 2];
#pragma unroll
    for (int i = 0; i < kRun / 2; ++i) {
      Storing even{element(run, 2 * i)}, odd{element(run, 2 * i + 1)};
      f(even), f(odd);
      pairs[i] = pack<typename Shape::Operand>(even.value, odd.value);
    }
    return {pairs[0], pairs[1], pairs[2], pairs[3]};
  }

  __device__ __forceinline__ float reduce(float identity, auto f, auto combine) {
    float total = identity;
#pragma unroll kInFlight
    for (int round = 0; round < kRounds; ++round) {
      const int run = thread_ % kLanes + round * kLanes;
      float of_run = identity;
#pragma unroll
      for (int lane = 0; lane < kRun; ++lane) {
        auto at = element(::min(run, kRuns - 1), lane);
        of_run = lane == 0 ? f(at) : combine(of_run, f(at));
      }
      total = combine(total, run < kRuns ? of_run : identity);
    }
    total = across_lanes(total, kLanes, combine);
    if constexpr (kWarps > 1) {
      // Two sets of places take turns, as in rows/device/reduce.h.
      float* of_warps = partial_results() + reductions_++ % 2 * kConsumerWarps;
      if (lane_index() == 0) of_warps[thread_ / 32] = total;
      named_barrier_sync(kBarrier, Shape::kConsumerThreads);
      total = across_lanes(of_warps[thread_ / kLanes * kWarps + lane_index() % kWarps], kWarps,
                           combine);
    }
    return total;
  }

  __device__ static float* partial_results() {
    __shared__ float results[2 * kConsumerWarps];
    return results;
  }

  const Share& share_;
  uint4* a_;
  int thread_;
  int reductions_ = 0;
};

}  // namespace hawkeye::families::product::sm90::few_rows

#endif
