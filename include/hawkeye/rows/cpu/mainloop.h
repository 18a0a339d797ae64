// The rows family on the CPU. Threads share the rows, and each pass is a SIMD loop over a row that
// the pass before left in the cache.
#ifndef HAWKEYE_ROWS_CPU_MAINLOOP_H
#define HAWKEYE_ROWS_CPU_MAINLOOP_H

#include <hawkeye/cpu/simd.h>
#include <hawkeye/rows/hooks.h>

namespace hawkeye::families::rows {

struct At {
  int64_t row;
  int first, column;
  float* sums = nullptr;  ///< [kColumnSums][width]
  int64_t width = 0;

  HAWKEYE_HOOK void add(int sum, float value) const { sums[sum * width + column] += value; }

  template <typename T>
  HAWKEYE_HOOK auto load(const T* from) const {
    return widen(from[column]);
  }

  template <typename T>
  HAWKEYE_HOOK auto load(const T* from, int64_t offset) const {
    return widen((from + (offset - first))[column]);
  }

  // GCC does not vectorize a load of bool.
  HAWKEYE_HOOK bool load(const bool* from, int64_t offset) const {
    return load(reinterpret_cast<const uint8_t*>(from), offset) != 0;
  }

  HAWKEYE_HOOK bool load(const bool* from) const { return load(from, first); }

  template <typename T, typename Value>
  HAWKEYE_HOOK void store(T* to, Value value, bool is_wanted = true) const {
    if (!is_wanted) return;
    const T element = narrow<T>(value);
    if constexpr (requires { element.bits; }) {
      to[column].bits = element.bits;  // Nor a store of a struct.
    } else {
      to[column] = element;
    }
  }
};

/// Columns `begin` to `end` of one row.
template <Shape kShape>
class Row {
 public:
  const int64_t index;
  const int width;

  Row(int64_t row, int columns, int begin, int end, float* sums = nullptr)
      : index(row), width(columns), begin_(begin), end_(end), sums_(sums) {}

  template <typename T>
  const T* keep(const T* from) const {
    return from;
  }

  float sum(auto f) const {
    double total = 0;
    by_chunks(f, 0, [&](const float* values, int count) {
      Floats sums{};
      for (int i = 0; i < count; i += kLanes) sums += hawkeye::load(values + i);
      total += lane_sum(sums);
    });
    return static_cast<float>(total);
  }

  float max(auto f) const {
    float largest = -math::kInfinity;
    by_chunks(f, -math::kInfinity, [&](const float* values, int count) {
      largest = math::max(largest, largest_of(values, count));
    });
    return largest;
  }

  float min(auto f) const {
    return -max([&](auto& at) { return -static_cast<float>(f(at)); });
  }

  Exponentials exponentials(auto f) const {
    Exponentials all{kLowest, 0};
    by_chunks(f, -math::kInfinity, [&](float* values, int count) {
      const float largest = math::max(all.largest, largest_of(values, count));
#pragma omp simd simdlen(kLanes)
      for (int i = 0; i < count; ++i) values[i] = math::exp(values[i] - largest);
      Floats sums{};
      for (int i = 0; i < count; i += kLanes) sums += hawkeye::load(values + i);
      all = {largest, sum_below(all, largest) + lane_sum(sums)};
    });
    return all;
  }

  void each(auto f) const {
    by_columns(begin_, end_, [&](int first, int column) { call(f, first, column); });
  }

  template <typename T, typename Value>
  void store(T* to, Value value) const {
    *to = narrow<T>(value);
  }

 private:
  static constexpr int kChunk = 512;

  // A function of its own: OpenMP would make an array of a variable declared in the loop.
  auto call(auto& f, int first, int column) const {
    At at{index, first, column, sums_, width};
    return f(at);
  }

  static void by_columns(int begin, int end, auto body) {
    for (int first = begin / kShape.run * kShape.run; first < end; first += kShape.run) {
      const int from = first > begin ? first : begin;
      const int to = end - first > kShape.run ? first + kShape.run : end;
#pragma omp simd simdlen(kLanes)
      for (int column = from; column < to; ++column) body(first, column);
    }
  }

  /// Hands f's values to `reduce` in whole vectors, the last of them filled up with `padding`.
  void by_chunks(auto& f, float padding, auto reduce) const {
    static_assert(kShape.reduces);
    alignas(64) float values[kChunk + kLanes];
    for (int begin = begin_; begin < end_; begin += kChunk) {
      const int count = end_ - begin < kChunk ? end_ - begin : kChunk;
      by_columns(begin, begin + count, [&](int first, int column) {
        values[column - begin] = static_cast<float>(call(f, first, column));
      });
      hawkeye::store(values + count, Floats{} + padding);
      reduce(values, (count + kLanes - 1) / kLanes * kLanes);
    }
  }

  static float largest_of(const float* values, int count) {
    Floats largest = hawkeye::load(values), nans{};
    for (int i = 0; i < count; i += kLanes) {
      const Floats next = hawkeye::load(values + i);
      largest = next > largest ? next : largest;
      nans = next != next ? next : nans;  // NOLINT(misc-redundant-expression)
    }
    float result = largest[0];
    for (int lane = 1; lane < kLanes; ++lane)
      result = largest[lane] > result ? largest[lane] : result;
    return result + lane_sum(nans);
  }

  int begin_, end_;
  float* sums_;
};

constexpr int kSliceColumns = 1 << 14;
constexpr int64_t kElementsWorthThreads = 1 << 15;

constexpr int slices_of(Shape shape, int width) {
  return shape.reduces ? 1 : (width - 1) / kSliceColumns + 1;
}

/// Everything is inlined here, so that each pass is one loop.
template <typename RowHooks>
__attribute__((flatten)) void run_slice(const RowHooks& given, int64_t index, int width, int slice,
                                        float* sums = nullptr) {
  constexpr Shape kShape = RowHooks::kShape;
  const RowHooks hooks = given;  // No store can change the copy's pointers.
  const int columns = kShape.exact ? kShape.widest : width;
  const bool whole = kShape.reduces || kShape.widest <= kSliceColumns;
  const int begin = whole ? 0 : slice * kSliceColumns;
  Row<kShape> row(index, columns, begin,
                  whole || columns - begin < kSliceColumns ? columns : begin + kSliceColumns, sums);
  hooks(row);
}

template <Tuning kTuning, typename RowHooks>
int run(const RowHooks& hooks, const Problem& problem, const hawkeye_call* /*call*/,
        void* /*workspace*/ = nullptr) {
  if (!problem.fits(RowHooks::kShape)) return HAWKEYE_UNSUPPORTED;
  const int width = static_cast<int>(problem.width);
  const int slices = slices_of(RowHooks::kShape, width);
#pragma omp parallel for collapse(2) \
    schedule(static) if (problem.rows * width >= kElementsWorthThreads)
  for (int64_t index = 0; index < problem.rows; ++index) {
    for (int slice = 0; slice < slices; ++slice) run_slice(hooks, index, width, slice);
  }
  return HAWKEYE_OK;
}

}  // namespace hawkeye::families::rows

#endif
