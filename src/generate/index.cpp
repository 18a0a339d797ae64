#include "generate/index.hpp"

#include <algorithm>
#include <climits>

namespace hawkeye::generate {
namespace {

/// Joins two digits that together are one, if there are such.
bool join_neighbours(std::vector<Digit>& digits) {
  for (Digit& low : digits) {
    const auto high = std::ranges::find_if(digits, [&](const Digit& other) {
      return other.variable == low.variable && other.divisor == low.divisor * low.extent &&
             other.stride == low.stride * low.extent;
    });
    if (high == digits.end()) continue;
    low.extent = low.extent * high->extent;
    low.leading = high->leading;
    digits.erase(high);
    return true;
  }
  return false;
}

Size last_place(const Index& index) {
  Size last = index.offset;
  for (const Digit& digit : index.digits) last = last + digit.stride * (digit.extent - 1);
  return last;
}

}  // namespace

Index Index::of(TermId variable, const Size& extent) {
  return extent == 1 ? Index{} : Index{.digits = {{.variable = variable, .extent = extent}}};
}

Index operator+(Index a, const Index& b) {
  a.offset = a.offset + b.offset;
  a.digits.insert(a.digits.end(), b.digits.begin(), b.digits.end());
  while (join_neighbours(a.digits)) {
  }
  return a;
}

Index operator*(Index index, const Size& factor) {
  index.offset = index.offset * factor;
  for (Digit& digit : index.digits) digit.stride = digit.stride * factor;
  return index;
}

Index flatten(std::span<const Index> coordinates, std::span<const Size> shape) {
  Index flat;
  for (size_t axis = 0; axis < shape.size(); ++axis) flat = flat * shape[axis] + coordinates[axis];
  return flat;
}

Coordinates broadcast(const Coordinates& at, const Sizes& shape) {
  Coordinates own(at.end() - std::ssize(shape), at.end());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) own[axis] = {};
  }
  return own;
}

void Indexer::set_runs(TermId column, TermId first, int64_t length) {
  std::tie(column_, first_, run_) = std::tie(column, first, length);
}

Varies Indexer::varies(const Digit& digit) const {
  const bool shared =
      digit.variable == column_ && run_ > 1 && ranges_.divisor(digit.divisor) % run_ == 0;
  return shared ? Varies::kByRun : terms_[digit.variable].varies;
}

Varies Indexer::varies(std::span<const Index> coordinates) const {
  Varies most = Varies::kNever;
  for (const Index& index : coordinates) {
    for (const Digit& digit : index.digits) most = std::max(most, varies(digit));
  }
  return most;
}

TermId Indexer::term_of(const Index& index) const {
  const bool is_long = ranges_.highest(last_place(index)) > INT_MAX;
  TermId sum = terms_.size(0);
  for (const Digit& digit : index.digits) {
    TermId term =
        digit.variable == column_ && varies(digit) == Varies::kByRun ? first_ : digit.variable;
    term = terms_.infix(term, "/", terms_.size(digit.divisor));
    if (!digit.leading) term = terms_.infix(term, "%", terms_.size(digit.extent));
    TermId stride = terms_.size(digit.stride);
    if (is_long && digit.stride.constant()) stride = terms_.as_long(stride);
    sum = terms_.infix(sum, "+", digit.stride == 1 ? term : terms_.infix(term, "*", stride));
  }
  return terms_.infix(sum, "+", terms_.size(index.offset));
}

std::optional<std::pair<Index, Index>> Indexer::divide_digits(const Index& index,
                                                              const Size& divisor) const {
  Index quotient;
  Index remainder;
  if (index.offset.constant() && divisor.constant()) {
    quotient.offset = *index.offset.constant() / *divisor.constant();
  } else {
    quotient.offset = index.offset.divided_by(divisor).value_or(0);
  }
  remainder.offset = index.offset - quotient.offset * divisor;
  for (Digit digit : index.digits) {
    const auto steps = divisor.divided_by(digit.stride);
    const auto higher = steps ? digit.extent.divided_by(*steps) : std::nullopt;
    if (const auto stride = digit.stride.divided_by(divisor)) {
      digit.stride = *stride;
      quotient.digits.push_back(digit);
    } else if (higher && *higher != 1) {
      quotient.digits.push_back(
          {digit.variable, digit.divisor * *steps, *higher, 1, digit.leading});
      remainder.digits.push_back({digit.variable, digit.divisor, *steps, digit.stride, false});
    } else {
      remainder.digits.push_back(digit);
    }
  }
  if (ranges_.highest(last_place(remainder) - divisor) >= 0) return std::nullopt;
  return std::pair(quotient, remainder);
}

std::pair<Index, Index> Indexer::divide(const Index& index, const Size& divisor,
                                        const Size& bound) const {
  if (const auto parts = divide_digits(index, divisor)) return *parts;
  return divide_digits(Index::of(term_of(index), bound), divisor).value();
}

Coordinates Indexer::unflatten(Index index, std::span<const Size> shape) const {
  Coordinates coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 1;) {
    std::tie(index, coordinates[axis]) =
        divide(index, shape[axis], product_of(shape.first(axis + 1)));
  }
  if (!shape.empty()) coordinates[0] = index;
  return coordinates;
}

/// Works on the smallest groups of axes that have equally many elements on both sides.
Coordinates Indexer::through_reshape(const Sizes& shape, const Sizes& source,
                                     const Coordinates& at) const {
  const std::span from(shape);
  const std::span to(source);
  Coordinates coordinates;
  size_t done = 0;
  for (size_t end = 1; end <= from.size(); ++end) {
    for (size_t count = 1; coordinates.size() + count <= to.size(); ++count) {
      const auto own = from.subspan(done, end - done);
      const auto theirs = to.subspan(coordinates.size(), count);
      if (product_of(own) != product_of(theirs)) continue;
      const Coordinates group = unflatten(flatten(std::span(at).subspan(done), own), theirs);
      coordinates.insert(coordinates.end(), group.begin(), group.end());
      done = end;
      break;
    }
  }
  coordinates.resize(to.size());  // The axes that are left have one element.
  return coordinates;
}

Coordinates Indexer::through_view(const Value& view, const Sizes& source,
                                  const Coordinates& at) const {
  if (view.op == "reshape") return through_reshape(view.shape, source, at);
  if (view.op == "expand") return broadcast(at, source);
  Coordinates moved = at;
  if (view.op == "slice") {
    const int64_t step = view.attributes.at("step");
    moved[view.axis()] = at[view.axis()] * step + Index{.offset = view.amount};
  } else {
    const std::vector<int> order = view.attributes.at("order");
    for (size_t axis = 0; axis < at.size(); ++axis) moved[order[axis]] = at[axis];
  }
  return moved;
}

}  // namespace hawkeye::generate
