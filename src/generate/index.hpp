#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "generate/flow.hpp"
#include "generate/term.hpp"

// Places in a tensor. They are kept as sums of digits of a few variables, so that a reshape undoes
// another with no division left over, and a load can see which columns lie side by side.

namespace hawkeye::generate {

/// variable / divisor % extent * stride
struct Digit {
  TermId variable;
  Size divisor = 1, extent, stride = 1;
  bool leading = true;  ///< The variable has no higher digit, so the remainder is not needed.

  bool is_whole() const { return leading && divisor == 1; }
};

struct Index {
  Size offset;
  std::vector<Digit> digits;

  /// A variable that stays below `extent`.
  static Index of(TermId variable, const Size& extent);
};

Index operator+(Index a, const Index& b);
Index operator*(Index index, const Size& factor);

/// One for each axis.
using Coordinates = std::vector<Index>;

Index flatten(std::span<const Index> coordinates, std::span<const Size> shape);

/// The coordinates in an operand of `shape` that is broadcast to the element `at`.
Coordinates broadcast(const Coordinates& at, const Sizes& shape);

/// The arithmetic that needs the sizes' ranges, or new terms.
class Indexer {
 public:
  Indexer(Terms& terms, const SizeRanges& ranges) : terms_(terms), ranges_(ranges) {}

  /// From now on, a digit of `column` that a run of this length shares is written with `first`.
  void set_runs(TermId column, TermId first, int64_t length);
  /// How often a digit changes.
  Varies varies(const Digit& digit) const;
  Varies varies(std::span<const Index> coordinates) const;

  TermId term_of(const Index& index) const;
  /// Quotient and remainder of an index that stays below `bound`, a multiple of `divisor`.
  std::pair<Index, Index> divide(const Index& index, const Size& divisor, const Size& bound) const;
  Coordinates unflatten(Index index, std::span<const Size> shape) const;
  /// Where the element `at` of a view lies in its input, which has the shape `source`.
  Coordinates through_view(const Value& view, const Sizes& source, const Coordinates& at) const;

 private:
  std::optional<std::pair<Index, Index>> divide_digits(const Index& index,
                                                       const Size& divisor) const;
  Coordinates through_reshape(const Sizes& shape, const Sizes& source, const Coordinates& at) const;

  Terms& terms_;
  const SizeRanges& ranges_;
  TermId column_ = -1, first_ = -1;
  int64_t run_ = 1;
};

}  // namespace hawkeye::generate
