// The epilogue of the Hopper product (product/sm90/mainloop.h) for results that are reduced along
// rows. Each tile leaves its rows' reductions in the workspace, and a second launch merges them in
// a fixed order.
#ifndef HAWKEYE_PRODUCT_SM90_REDUCE_H
#define HAWKEYE_PRODUCT_SM90_REDUCE_H

#include <hawkeye/hooks/math.h>
#include <hawkeye/product/sm90/store.h>
#include <hawkeye/sm90/kernel_order.h>

namespace hawkeye::families::product::sm90 {

/// The reduction of the values seen so far.
template <typename How>
struct Running;

template <>
struct Running<Sum> {
  float sum;

  __device__ void clear() { sum = 0; }
  __device__ void merge(Running other) { sum += other.sum; }
  __device__ float result() const { return sum; }

  template <int kCount>
  __device__ __forceinline__ void add(const float (&values)[kCount]) {
    float part = values[0];
#pragma unroll
    for (int i = 1; i < kCount; ++i) part += values[i];
    sum += part;
  }
};

template <>
struct Running<Max> {
  float top;

  __device__ void clear() { top = -math::kInfinity; }
  __device__ void merge(Running other) { top = math::max(top, other.top); }
  __device__ float result() const { return top; }

  template <int kCount>
  __device__ __forceinline__ void add(const float (&values)[kCount]) {
    float part = values[0];
#pragma unroll
    for (int i = 1; i < kCount; ++i) part = math::max(part, values[i]);
    top = math::max(top, part);
  }
};

template <>
struct Running<LogSumExp> {
  static constexpr float kLargest = 0x1.fffffep127f;

  float top;  ///< Kept finite, so that infinite values give no NaN.
  float sum;  ///< Of exp(value - top).

  __device__ void clear() { top = -kLargest, sum = 0; }
  __device__ float result() const { return top + math::log(sum); }

  __device__ void merge(Running other) {
    raise(other.top);
    sum += other.sum * math::exp(other.top - top);
  }

  template <int kCount>
  __device__ __forceinline__ void add(const float (&values)[kCount]) {
    float highest = kCount == 1 ? values[0] : fmaxf(values[0], values[kCount - 1]), part = 0;
#pragma unroll
    for (int i = 1; i < kCount - 1; ++i) highest = fmaxf(highest, values[i]);
    raise(highest > kLargest ? kLargest : highest);
#pragma unroll
    for (int i = 0; i < kCount; ++i) part += math::exp(values[i] - top);
    sum += part;
  }

  __device__ void raise(float candidate) {
    const float before = top;
    top = fmaxf(top, candidate);
    sum *= math::exp(before - top);
  }
};

/// One Running for each result.
template <typename First, typename... Rest>
struct Reductions {
  Reductions<First> first;
  Reductions<Rest...> rest;

  __device__ void clear() { first.clear(), rest.clear(); }
  __device__ __forceinline__ void add(const auto* values) {
    first.add(values), rest.add(values + 1);
  }
  __device__ void merge(const Reductions& other) {
    first.merge(other.first), rest.merge(other.rest);
  }

  __device__ void write(void* const* results, int64_t row) const {
    first.write(results, row), rest.write(results + 1, row);
  }
};

template <typename How>
struct Reductions<How> {
  Running<How> running;

  __device__ void clear() { running.clear(); }
  __device__ __forceinline__ void add(const auto* values) { running.add(*values); }
  __device__ void merge(const Reductions& other) { running.merge(other.running); }

  __device__ void write(void* const* results, int64_t row) const {
    static_cast<float*>(*results)[row] = running.result();
  }
};

/// The State of the lane that is `distance` away.
template <typename State>
__device__ inline State exchange(State state, int distance) {
  float words[sizeof(State) / sizeof(float)];
  __builtin_memcpy(words, &state, sizeof(State));
#pragma unroll
  for (float& word : words) word = __shfl_xor_sync(kAllLanes, word, distance);
  __builtin_memcpy(&state, words, sizeof(State));
  return state;
}

template <typename State>
struct Partials {
  State* states;  ///< [column_tiles, rows]
  int64_t rows;   ///< Of all batches.
  int column_tiles;
  void* results[kMostResults];

  /// For `count` of the problem's results, from `first` on. False if an address is missing.
  bool describe(const Problem& problem, const Tiling& tiling, void* workspace, int first,
                int count) {
    *this = {static_cast<State*>(workspace), problem.batch * problem.rows, tiling.column_tiles};
    for (int i = 0; i < count; ++i) {
      results[i] = problem.results[first + i];
      if (!results[i]) return false;
    }
    return workspace != nullptr;
  }
};

constexpr int kMergeRows = 16, kMergeShares = 32;  ///< Of a block; a thread has one of each.

template <typename State>
__global__ void __launch_bounds__(kMergeRows* kMergeShares)
    merge_tiles(const __grid_constant__ Partials<State> partials) {
  __shared__ State shares[kMergeShares][kMergeRows];
  const int within = threadIdx.x % kMergeRows, share = threadIdx.x / kMergeRows;
  const int64_t row = int64_t{blockIdx.x} * kMergeRows + within;
  follow_previous_kernel();
  State state;
  state.clear();
#pragma unroll 4
  for (int tile = share; row < partials.rows && tile < partials.column_tiles;
       tile += kMergeShares) {
    state.merge(partials.states[tile * partials.rows + row]);
  }
  shares[share][within] = state;
  __syncthreads();
  if (share > 0 || row >= partials.rows) return;
#pragma unroll 4
  for (int i = 1; i < min(kMergeShares, partials.column_tiles); ++i) state.merge(shares[i][within]);
  state.write(partials.results, row);
}

template <typename State>
int merge_all(const Partials<State>& partials, const hawkeye_call* call) {
  const LaunchShape shape{.grid = static_cast<unsigned>(ceil_div(partials.rows, kMergeRows)),
                          .block = kMergeRows * kMergeShares,
                          .overlap_previous = true};
  return launch(merge_tiles<State>, shape, call, partials);
}

template <typename Op, bool kReread, typename... Hows>
class Output<Op, kReread, Results<Reduce<Hows>...>> {
 public:
  static size_t workspace(const Problem& problem, const Tiling& tiling) {
    return problem.batch * problem.rows * tiling.column_tiles * sizeof(State);
  }

  bool describe(const Problem& problem, const Tiling& tiling, void* workspace) {
    return partials_.describe(problem, tiling, workspace, 0, Op::Results::kCount);
  }

  /// Two lanes share a row. The same two get both halves of the tile.
  __device__ __forceinline__ void add(const StagedRows<Op>& rows, const Tile& tile) const {
    constexpr int kBatchColumns = 4 * kRunColumns;  // Their loads are in flight together.
    const uint32_t row = rows.clamp(lane_index() % kWarpRows);
    const int side = lane_index() / kWarpRows;
    const bool writes = lane_index() == static_cast<int>(row);
    State& partial = partials_.states[tile.across * partials_.rows + rows.index(row)];
    State state, earlier;
    state.clear();
    earlier.clear();
    if (writes && rows.first_column() > tile.column) earlier = partial;

    const int whole = rows.columns() & -kBatchColumns;
#pragma unroll 1
    for (int offset = side * kBatchColumns; offset < whole; offset += 2 * kBatchColumns) {
#pragma unroll
      for (int i = 0; i < kBatchColumns; i += kRunColumns) {
        state.add(rows.template finish_run<kRunColumns>(row, offset + i).values);
      }
    }
#pragma unroll 1
    for (int offset = whole + side; offset < rows.columns(); offset += 2) {
      state.add(rows.template finish_run<1>(row, offset).values);
    }
    state.merge(exchange(state, kWarpRows));
    state.merge(earlier);
    if (writes) partial = state;
  }

  int complete(const hawkeye_call* call) const { return merge_all(partials_, call); }

 private:
  using State = Reductions<Hows...>;

  Partials<State> partials_;
};

}  // namespace hawkeye::families::product::sm90

#endif
