// `workspace` and `run` of product/hooks.h, on the CPU. Operands are float, bf16 or f16, with any
// alignment and strides. Threads share blocks of the results, and finish each while it is in L1.
// A run of columns is one column, so at.load(p, offset) is slower than at.load(p).
#ifndef HAWKEYE_PRODUCT_CPU_LAUNCH_H
#define HAWKEYE_PRODUCT_CPU_LAUNCH_H

#include <hawkeye/product/cpu/dots.h>
#include <hawkeye/product/cpu/panels.h>
#include <hawkeye/product/results.h>
#include <hawkeye/rows/cpu/mainloop.h>

#include <type_traits>

namespace hawkeye::families::product {

template <>
struct Hooks<float> : Hooks<bf16> {
  using Operand = float;
  using Results = product::Results<Store<float>>;
};

namespace cpu {

constexpr int64_t kProductsWorthThreads = 1 << 15;

/// Where a block lies in the results.
struct Place {
  int64_t batch, row;  ///< The row is counted within the batch.
  int column, rows, columns;
};

template <typename Op>
class Product {
 public:
  using T = typename Op::Operand;
  using Results = typename Op::Results;
  static_assert(sizeof(T) > 1, "The CPU multiplies float, bf16 and f16.");

  Product(const Op& op, const Problem& problem, void* workspace)
      : op_(op),
        problem_(problem),
        parts_{static_cast<Part*>(workspace), problem.batch * problem.rows,
               parts_of(problem.columns, kBlockColumns)} {}

  void compute(const Place& place) const {
    Sums sums[Op::kWeights];
    const Matrix& a = problem_.a;
    for (int weight = 0; weight < Op::kWeights; ++weight) {
      const Matrix& w = problem_.w[weight];
      sums[weight].multiply({start<Op::kALayout>(a, place.batch, place.row),
                             start<Op::kWLayout>(w, place.batch, place.column), a.stride, w.stride,
                             problem_.depth, place.rows, place.columns});
    }
    finish(sums, place);
  }

  void complete(int64_t row) const {
    for_each_result(Results{}, [&]<int kIndex, typename How>(Reduce<How>) {
      Part all = parts_.at(kIndex, row, 0);
      for (int64_t part = 1; part < parts_.count; ++part)
        all = combined<How>(all, parts_.at(kIndex, row, part));
      static_cast<float*>(problem_.results[kIndex])[row] = result_of<How>(all);
    });
  }

 private:
  static constexpr bool kDots =
      Op::kALayout == Layout::kDepthLast && Op::kWLayout == Layout::kDepthLast;
  using Sums = std::conditional_t<kDots, Dots<T>, Panels<T, Op::kALayout, Op::kWLayout>>;
  using Line = float[Op::kWeights][kBlockColumns];

  template <Layout kLayout>
  static const T* start(const Matrix& matrix, int64_t batch, int64_t line) {
    return static_cast<const T*>(matrix.data) + batch * matrix.batch_stride +
           line * (kLayout == Layout::kDepthLast ? matrix.stride : 1);
  }

  /// Everything is inlined here, so that a row's epilogue is one loop.
  __attribute__((flatten)) void finish(const Sums (&sums)[Op::kWeights], const Place& place) const {
    const Product self = *this;  // No store can change the copy's pointers.
    const int first = place.column, columns = place.columns;
    for (int i = 0; i < place.rows; ++i) {
      alignas(64) Line line;
      for (int weight = 0; weight < Op::kWeights; ++weight)
        sums[weight].copy_row(i, columns, line[weight]);
      const int64_t row = place.batch * problem_.rows + place.row + i;
      if constexpr (kReduces<Results>) self.reduce(line, row, first, columns);
      if constexpr (!kReduces<Results> || Padded<Results>::kPresent) {
#pragma omp simd simdlen(kLanes)
        for (int j = 0; j < columns; ++j) self.store(line, row, first, j);
      }
    }
  }

  auto values(const Line& line, rows::At& at, int j) const {
    return finished(op_, at, widen(narrow<T>(line[0][j])),
                    widen(narrow<T>(line[Op::kWeights - 1][j])));
  }

  // A function of its own: OpenMP would make an array of a variable declared in the loop.
  void store(const Line& line, int64_t row, int first, int j) const {
    rows::At at{row, first + j, first + j};
    const auto all = values(line, at, j);
    using First = Padded<Results>;
    if constexpr (First::kPresent) {
      auto* stored = static_cast<typename First::Element*>(problem_.results[0]);
      at.store(stored + row * First::stride(problem_.columns), all.value[0]);
    } else {
      for_each_result(Results{}, [&]<int kIndex, typename Stored>(Store<Stored>) {
        at.store(static_cast<Stored*>(problem_.results[kIndex]) + row * problem_.columns,
                 all.value[kIndex]);
      });
    }
  }

  void reduce(const Line& line, int64_t row, int first, int columns) const {
    const rows::Row<rows::Shape{.widest = kBlockColumns, .run = kBlockColumns}> part(row, columns,
                                                                                     0, columns);
    for_each_result(Results{}, [&]<int kIndex, typename How>(Reduce<How>) {
      const auto value = [&](auto& within) {
        rows::At at{row, first + within.column, first + within.column};
        return values(line, at, within.column).value[kIndex];
      };
      Part& to = parts_.at(kIndex, row, first / kBlockColumns);
      if constexpr (kSame<How, LogSumExp>) to = part.exponentials(value);
      if constexpr (kSame<How, Sum>) to = {0, part.sum(value)};
      if constexpr (kSame<How, Max>) to = {part.max(value), 0};
    });
  }

  Op op_;
  Problem problem_;
  Parts parts_;
};

}  // namespace cpu

template <typename Op, Tuning kTuning = Tuning{}>
size_t workspace(const Problem& problem) {
  return Parts::bytes<typename Op::Results>(problem.batch * problem.rows,
                                            cpu::parts_of(problem.columns, cpu::kBlockColumns));
}

template <Tuning kTuning = Tuning{}, typename Op>
int run(const Op& op, const Problem& problem, const hawkeye_call* /*call*/, void* workspace) {
  static_assert(!PlacesResults<Op>, "only the main loops for Hopper take `place`");
  using namespace cpu;
  if (!has_sizes_below(problem, int64_t{1} << 30)) return HAWKEYE_UNSUPPORTED;
  const Product<Op> product(op, problem, workspace);
  const int height = even_part(problem.rows, kBlockRows, 4);
  const int64_t down = parts_of(problem.rows, height);
  const int64_t across = parts_of(problem.columns, kBlockColumns);
  const int64_t rows = problem.batch * problem.rows;
#pragma omp parallel if (rows * problem.columns >= kProductsWorthThreads / problem.depth)
  {
#pragma omp for schedule(static) nowait
    for (int64_t block = 0; block < problem.batch * down * across; ++block) {
      const int64_t row = block / across % down * height;
      const int column = static_cast<int>(block % across) * kBlockColumns;
      product.compute({block / across / down, row, column, at_most(problem.rows - row, height),
                       at_most(problem.columns - column, kBlockColumns)});
    }
    if constexpr (kReduces<typename Op::Results>) {
#pragma omp barrier
#pragma omp for schedule(static) nowait
      for (int64_t row = 0; row < rows; ++row) product.complete(row);
    }
  }
  return HAWKEYE_OK;
}

}  // namespace hawkeye::families::product

#endif
