// The epilogue of the Hopper product (product/sm90/mainloop.h) for results that are stored.
#ifndef HAWKEYE_PRODUCT_SM90_STORE_H
#define HAWKEYE_PRODUCT_SM90_STORE_H

#include <hawkeye/product/sm90/finish.h>

namespace hawkeye::families::product::sm90 {

/// Unless kReread, L2 evicts these lines before the operands.
template <bool kReread, typename Words>
__device__ __forceinline__ void store_words(void* to, Words words) {
  if constexpr (kReread) {
    __stwb(static_cast<Words*>(to), words);
  } else {
    __stcs(static_cast<Words*>(to), words);
  }
}

template <bool kReread, typename T, int kColumns>
__device__ __forceinline__ void store(T* to, const float (&v)[kColumns]) {
  if constexpr (kColumns == 1) {
    *to = narrow<T>(v[0]);
  } else if constexpr (kSame<T, float>) {
    store_words<kReread>(to, float4{v[0], v[1], v[2], v[3]});
    store_words<kReread>(to + 4, float4{v[4], v[5], v[6], v[7]});
  } else if constexpr (sizeof(T) == 2) {
    store_words<kReread>(to, uint4{pack<T>(v[0], v[1]), pack<T>(v[2], v[3]), pack<T>(v[4], v[5]),
                                   pack<T>(v[6], v[7])});
  } else {
    uint32_t words[2] = {};
#pragma unroll
    for (int i = 0; i < kColumns; ++i) {
      words[i / 4] |= uint32_t{narrow<T>(v[i]).bits} << i % 4 * 8;
    }
    store_words<kReread>(to, uint2{words[0], words[1]});
  }
}

/// What an op's Results need: room in the workspace, a warp's work on staged rows, and a last
/// launch.
template <typename Op, bool kReread, typename Results = typename Op::Results>
class Output;

template <typename Op, bool kReread, typename... Types>
class Output<Op, kReread, Results<Store<Types>...>> {
 public:
  static size_t workspace(const Problem& /*problem*/, const Tiling& /*tiling*/) { return 0; }

  bool describe(const Problem& problem, const Tiling& /*tiling*/, void* /*workspace*/) {
    return describe(problem);
  }

  bool describe(const Problem& problem) {
    columns_ = problem.columns;
    for (int i = 0; i < Op::Results::kCount; ++i) {
      results_[i] = problem.results[i];
      if (!results_[i] || reinterpret_cast<uintptr_t>(results_[i]) % 16 != 0) return false;
    }
    return columns_ % (Op::kPartner ? 2 * Op::kPartner : PlacesResults<Op> ? kRunColumns : 1) == 0;
  }

  __device__ __forceinline__ void add(const StagedRows<Op>& rows, const Tile& /*tile*/) const {
    if (columns_ % kRunColumns == 0) {
      add_runs(rows);
    } else {
      add_elements(rows);
    }
  }

  int complete(const hawkeye_call* /*call*/) const { return HAWKEYE_OK; }

  __device__ int columns() const { return columns_; }

  __device__ __forceinline__ int64_t place_of(const Op& op, Run run) const {
    if constexpr (PlacesResults<Op>) {
      static_assert(Op::Results::kCount == 1);
      return op.place(run);
    } else {
      return run.row * columns_ + run.first;
    }
  }

  /// `place` counts elements from the first of the results.
  __device__ __forceinline__ void write(int64_t place, const auto& finished) const {
    int i = 0;
    ((store<kReread>(static_cast<Types*>(results_[i]) + place, finished.values[i]), ++i), ...);
  }

 private:
  /// Runs that a thread finishes before it stores any, so that their loads are in flight together.
  static constexpr int kBatch = (sizeof(Types) + ...) <= 4 ? 4 : 2;

  /// Eight lanes span a panel, so a warp writes whole lines, and a batch shares its column's loads.
  __device__ __forceinline__ void add_runs(const StagedRows<Op>& rows) const {
    constexpr int kLanes = kPanelColumns / kRunColumns, kPace = 32 / kLanes;
#pragma unroll 1
    for (int first = 0; first < kWarpRows; first += kBatch * kPace) {
#pragma unroll 1
      for (int offset = lane_index() % kLanes * kRunColumns; offset < rows.columns();
           offset += kPanelColumns) {
        add_batch<kRunColumns, kPace>(rows, first + lane_index() / kLanes, offset);
      }
    }
  }

  /// Where the rows of the results are not aligned.
  __device__ __forceinline__ void add_elements(const StagedRows<Op>& rows) const {
#pragma unroll 1
    for (int first = 0; first < kWarpRows; first += kBatch) {
#pragma unroll 1
      for (int offset = lane_index(); offset < rows.columns(); offset += 32) {
        add_batch<1, 1>(rows, first, offset);
      }
    }
  }

  template <int kColumns, int kPace>
  __device__ __forceinline__ void add_batch(const StagedRows<Op>& rows, int first,
                                            int offset) const {
    Finished<Op::Results::kCount, kColumns> runs[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      runs[i] = rows.template finish_run<kColumns>(rows.clamp(first + i * kPace), offset);
    }
    const int64_t corner = rows.index(0) * columns_ + rows.first_column();
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const uint32_t row = rows.clamp(first + i * kPace);
      write(PlacesResults<Op> ? place_of(rows.op(), {rows.index(row), rows.first_column() + offset})
                              : corner + (row * columns_ + offset),
            runs[i]);
    }
  }

  void* results_[Op::Results::kCount];
  uint32_t columns_;
};

}  // namespace hawkeye::families::product::sm90

#endif
