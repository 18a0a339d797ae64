// Calling an op's `finish` (product/hooks.h) on staged sums: the types of its `at`.
#ifndef HAWKEYE_PRODUCT_SM90_FINISH_H
#define HAWKEYE_PRODUCT_SM90_FINISH_H

#include <hawkeye/product/results.h>
#include <hawkeye/product/sm90/shared.h>

namespace hawkeye::families::product::sm90 {

/// Element `index` of an aligned run. The run's elements all make the same load, which the compiler
/// merges. The empty `asm` keeps it from narrowing each to the bytes that it uses.
template <typename T>
HAWKEYE_HOOK T element_of_run(const T* run, int index) {
  const int byte = index * sizeof(T);
  uint64_t bits;
  if constexpr (sizeof(T) == 1) {
    uint2 words = *reinterpret_cast<const uint2*>(run);
    asm("" : "+r"(words.x), "+r"(words.y));
    bits = (byte < 4 ? words.x : words.y) >> byte % 4 * 8;
  } else {
    const uint4 loaded = reinterpret_cast<const uint4*>(run)[byte / 16];
    uint32_t words[] = {loaded.x, loaded.y, loaded.z, loaded.w};
    asm("" : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3]));
    bits = words[byte / 4 % 4] >> byte % 4 * 8 | uint64_t{words[(byte / 4 + 1) % 4]} << 32;
  }
  T element;
  __builtin_memcpy(&element, &bits, sizeof(T));
  return element;
}

/// Element `index` of a run of kColumns.
template <int kColumns>
struct At {
  int64_t row;
  int first, index;
  int column = first + index;

  template <typename T>
  HAWKEYE_HOOK auto load(const T* from, int64_t offset) const {
    if constexpr (kColumns == 1) {
      return read(from + offset);
    } else {
      return widen(element_of_run(from + offset, index));
    }
  }

  HAWKEYE_HOOK auto load(const auto* from) const { return load(from, first); }
};

/// Only asks L2 for what the hook would load. Its result is dropped, and with it the arithmetic.
struct PrefetchAt {
  int64_t row;
  int first;
  int column = first;

  template <typename T>
  HAWKEYE_HOOK auto load(const T* from, int64_t offset) const {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(from + offset));
    return widen(T{});
  }

  HAWKEYE_HOOK auto load(const auto* from) const { return load(from, first); }
};

template <typename Op>
HAWKEYE_HOOK Values<Op::Results::kCount> finish(const Op& op, auto at,
                                                const float (&sums)[kSums<Op>]) {
  if constexpr (kSums<Op> == 1) {
    return op.finish(at, sums[0]);
  } else {
    return op.finish(at, sums[0], sums[1]);
  }
}

/// Brings what the hook loads by `at.load` for a tile into L2.
template <typename Op>
__device__ __forceinline__ void prefetch_loads(const Op& op, const Tiling& tiling, const Tile& tile,
                                               int thread) {
  const int end = min(tile.row + kTileRows, tiling.rows);
#pragma unroll 1
  for (int row = tile.row + thread; row < end; row += kEpilogueThreads) {
#pragma unroll 1
    for (int column = tile.column; column < tile.end_column; column += kPanelColumns) {
      finish(op, PrefetchAt{int64_t{tile.batch} * tiling.rows + row, column}, {});
    }
  }
}

/// Runs the hook on a tile's first column and first row, to bring its loads along either into L1.
/// In the last tile's epilogue they would wait behind the whole chip's stores.
template <typename Op>
__device__ __forceinline__ void warm_loads(const Op& op, const Tiling& tiling, const Tile& tile,
                                           int thread) {
  constexpr int kElements = kTileRows + kWidest / Op::kWeights / kRunColumns;
  float sums[kSums<Op>], total = 0;
  for (float& sum : sums) sum = tiling.width;  // Anything that the compiler does not know.
#pragma unroll 1
  for (int i = thread; i < kElements; i += kEpilogueThreads) {
    const int row = min(tile.row + (i < kTileRows ? i : 0), tiling.rows - 1);
    const int column = min(tile.column + max(i - kTileRows, 0) * kRunColumns, tile.end_column - 1);
    const auto values = finish(op, At<1>{int64_t{tile.batch} * tiling.rows + row, column, 0}, sums);
    for (const float value : values.value) total += value;
  }
  if (bits_of(total) == 1) __nanosleep(0);  // A harmless use, without which the loads are dropped.
}

/// Each result of consecutive elements.
template <int kResults, int kColumns>
struct Finished {
  float values[kResults][kColumns];
};

/// The run of kColumns from `first`, given its rounded sums.
template <typename Op, int kColumns>
HAWKEYE_HOOK auto finish_sums(const Op& op, int64_t row, int first,
                              const float (&sums)[kColumns][kSums<Op>]) {
  __builtin_assume(first >= 0);  // A 64-bit comparison then needs no sign.
  Finished<Op::Results::kCount, kColumns> finished;
#pragma unroll
  for (int i = 0; i < kColumns; ++i) {
    const auto values = finish(op, At<kColumns>{row, first, i}, sums[i]);
#pragma unroll
    for (int result = 0; result < Op::Results::kCount; ++result) {
      finished.values[result][i] = values.value[result];
    }
  }
  return finished;
}

/// Staged sums, with the op that finishes them. Rows and offsets are counted from the first staged.
template <typename Op>
class StagedRows {
 public:
  __device__ StagedRows(const Op& op, const Tiling& tiling, const Tile& tile, const Staged& staged)
      : op_(op),
        staged_(staged),
        first_(int64_t{tile.batch} * tiling.rows + staged.row),
        last_(tiling.rows - 1 - staged.row) {}

  /// A row past the end stands for the last one, and repeats its work: that needs no branch.
  __device__ uint32_t clamp(uint32_t row) const { return min(row, last_); }

  /// Through the batches.
  __device__ int64_t index(uint32_t row) const { return first_ + row; }

  __device__ const Op& op() const { return op_; }
  __device__ int first_column() const { return staged_.column; }
  __device__ int columns() const { return staged_.columns; }

  /// kColumns is 1 or kRunColumns.
  template <int kColumns>
  __device__ __forceinline__ auto finish_run(uint32_t row, int offset) const {
    float sums[kColumns][kSums<Op>];
#pragma unroll
    for (int sum = 0; sum < kSums<Op>; ++sum) {
      const int weight = sum % Op::kWeights, from = offset ^ sum * Op::kPartner;
      if constexpr (kColumns == 1) {
        sums[0][sum] = widen(staged_.at<Rounded>(weight, row, from));
      } else {
        const uint4 run = staged_.at<uint4>(weight, row, from);
        const uint32_t pairs[] = {run.x, run.y, run.z, run.w};
#pragma unroll
        for (int i = 0; i < kColumns; i += 2) {
          const float2 pair = unpack<Rounded>(pairs[i / 2]);
          sums[i][sum] = pair.x, sums[i + 1][sum] = pair.y;
        }
      }
    }
    return finish_sums(op_, index(row), staged_.column + offset, sums);
  }

 private:
  static_assert(kSums<Op> <= 2 && (Op::kPartner == 0 || !kReduces<typename Op::Results>));
  using Rounded = typename Rounding<typename Op::Operand>::Type;

  const Op& op_;
  Staged staged_;
  int64_t first_;
  uint32_t last_;
};

}  // namespace hawkeye::families::product::sm90

#endif
