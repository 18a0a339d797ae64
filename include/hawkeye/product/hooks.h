// The product family's contract: results[batch * rows, columns] = finish(A W^T), with one or two
// weights W. An op derives from Hooks and hides what it changes:
//
//   struct GateUp : product::Hooks<bf16> {
//     static constexpr int kWeights = 2;
//     const bf16* bias;
//     HAWKEYE_HOOK float finish(auto& at, float gate, float up) const {
//       return math::silu(gate + at.load(bias)) * up;
//     }
//   };
//
//   product::Problem problem{.rows = m, .columns = n, .depth = k, .a = {x, k},
//                            .w = {{gate, k}, {up, k}}, .results = {out}};
//   size_t bytes = product::workspace<GateUp, kTuning>(problem);  // Pointers may be null.
//   return product::run<kTuning>(GateUp{.bias = bias}, problem, call, workspace);
//
// The workspace is aligned to 256 bytes, and may hold anything. `run` gives HAWKEYE_UNSUPPORTED for
// what it cannot serve.
//
// `finish` is a function of one element, with one sum for each weight. A sum has been rounded to
// the operands' type (BF16 for e4m3), as PyTorch's own product is. `at` is always in bounds:
//
//   at.row              int64_t, counted through the batches: batch * rows + row.
//   at.column           int.
//   at.first            The first column of this element's run: 1, 2, 4 or 8 aligned columns.
//   at.load(p)          widen(p[at.column]), as one load for the run. p is aligned to 8 elements.
//   at.load(p, offset)  widen(p[offset + at.column - at.first]). `offset` is the same for the whole
//                       run, and as aligned as at.first.
//   read(p)             Any one element, such as a row's scale: read(scale + at.row).
//
// With a kPartner, `finish` also gets the sum in column `at.column ^ kPartner`, as a rotary
// embedding needs: finish(at, sum, partner_sum). Only Hopper's main loops have this.
//
// On Hopper, one stored result of a multiple of 8 columns need not be dense, as in a cache. Then
// `int64_t place(auto& at) const` gives the offset of a run's first element, a multiple of 8.
//
// `finish` may be called several times for an element, with different types of `at`. So it has no
// effects, it does not read the results, and no address that it loads from depends on a sum or on
// at.load.
#ifndef HAWKEYE_PRODUCT_HOOKS_H
#define HAWKEYE_PRODUCT_HOOKS_H

#include <hawkeye/hooks/element.h>

namespace hawkeye::families::product {

constexpr int kMostWeights = 2, kMostResults = 3;

enum class Layout {
  kDepthLast,   ///< A[rows, depth] or W[columns, depth].
  kDepthFirst,  ///< A[depth, rows] or W[depth, columns]. For 16-bit operands only.
};

/// A dense T[batch * rows, columns] of bf16, f16, float, e4m3 or e5m2, aligned to 16 bytes. It is
/// written much faster where 8 divides the columns.
template <typename T>
struct Store {};

/// A float[batch * rows], which combines each row's values by one of the three below.
template <typename How>
struct Reduce {};

struct LogSumExp {};
struct Sum {};
struct Max {};

/// As Store, in rows that are padded to a multiple of kUnit columns. The padding is not written.
template <typename T, int kUnit>
struct StorePadded {
  static_assert(kUnit % 8 == 0);
};

/// What becomes of each value that `finish` returns: all are Store, or all are Reduce, or the first
/// is StorePadded and the others are Reduce.
template <typename... Each>
struct Results {
  static constexpr int kCount = sizeof...(Each);
  static_assert(kCount >= 1 && kCount <= kMostResults);
};

/// What `finish` returns for several results: `Values{y, y * y}`.
template <int kCount>
struct Values {
  float value[kCount];

  template <typename... Each>
  HAWKEYE_HOOK Values(Each... each) : value{static_cast<float>(each)...} {}
};

template <typename... Each>
Values(Each...) -> Values<sizeof...(Each)>;

/// The type that sums of these operands are rounded to.
template <typename Operand>
struct Rounding {
  using Type = Operand;
};

template <>
struct Rounding<e4m3> {
  using Type = bf16;
};

/// What `place` is given.
struct Run {
  int64_t row;
  int first;
  int column = first;
};

/// The plain product. An op's own members are trivially copyable.
template <typename Element>
struct Hooks {
  static_assert(kSame<Element, bf16> || kSame<Element, f16> || kSame<Element, e4m3>);

  using Operand = Element;
  using Results = product::Results<Store<typename Rounding<Element>::Type>>;
  static constexpr int kWeights = 1;  ///< Two share A, and have the same shape and layout.
  static constexpr Layout kALayout = Layout::kDepthLast, kWLayout = Layout::kDepthLast;
  /// 0, or 16, 32 or 64 with one weight and stored results. Twice this divides the columns.
  static constexpr int kPartner = 0;
  /// The range of Problem::rows. Only the main loops that it needs are compiled.
  static constexpr int64_t kFewestRows = 1, kMostRows = INT64_MAX;

  HAWKEYE_HOOK float finish(auto& /*at*/, float sum) const { return sum; }
};

template <typename Op>
concept PlacesResults = requires(const Op& op, Run& at) { op.place(at); };

/// How many sums `finish` takes.
template <typename Op>
inline constexpr int kSums = Op::kWeights + (Op::kPartner != 0);

/// An operand. Its address and strides are multiples of 16 bytes.
struct Matrix {
  const void* data = nullptr;
  int64_t stride = 0;        ///< In elements, along the axis that its Layout puts first.
  int64_t batch_stride = 0;  ///< In elements. 0 if all batches share the matrix.
};

/// Every size is at least 1.
struct Problem {
  int64_t batch = 1, rows = 0, columns = 0, depth = 0;
  Matrix a;
  Matrix w[kMostWeights];
  void* results[kMostResults] = {};
};

/// Choices that change only the speed. Designators go in this order. On Hopper, up to 384 rows have
/// a main loop of their own, which reads only `overlap` and `splits`. A `width` rules it out.
struct Tuning {
  int band = 8;         ///< Rows of tiles that run together; see banded_tile.
  bool split = true;    ///< Whether idle blocks help with the last round; see SplitSchedule.
  int width = 0;        ///< A tile's columns, of all weights: 64, 96, ..., 256. 0 picks by shape.
  int cluster = 2;      ///< Blocks, each of 128 rows, that share their loads of W: 1, 2 or 4.
  bool overlap = true;  ///< Whether the launch may start while the kernel before it ends.
  bool reread = false;  ///< Whether L2 should keep stored results, for the launch that follows.
  int splits = 0;       ///< With few rows, blocks that share a tile's depth: 1, 2, 4 or 8. 0 picks.
  bool few_rows = true;  ///< False rules that loop out too, and saves the time to compile it.
};

constexpr Tuning for_rereading(Tuning tuning) {
  tuning.reread = true;
  return tuning;
}

/// Hopper rounds a split tile's pieces. That would move a sum near zero by a large one's last bit,
/// and a derivative there by much more.
constexpr Tuning for_saving(Tuning tuning) {
  tuning.split = false;
  return tuning;
}

}  // namespace hawkeye::families::product

#endif
