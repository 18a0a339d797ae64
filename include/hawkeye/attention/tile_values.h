// What lets a warp evaluate `visible` on a whole tile at once. A value is plain; or it depends on
// only the query or only the key, and is kept exactly, spread over the lanes; or it depends on
// both, and is an Interval. Since indices stay exact, a tile loads nothing beyond what its elements
// do.
#ifndef HAWKEYE_ATTENTION_TILE_VALUES_H
#define HAWKEYE_ATTENTION_TILE_VALUES_H

#include <hawkeye/attention/interval.h>
#include <hawkeye/cuda/vector_memory.h>
#include <hawkeye/cuda/warp.h>

namespace hawkeye::families::attention {

/// What a value depends on, as a set of bits.
constexpr int kNoAxis = 0, kQueryAxis = 1, kKeyAxis = 2, kBothAxes = 3;

/// A value for each of kLength positions. Lane l has those of l, l + 32, ...
template <typename T, int kAxis, int kLength>
struct Along {
  static constexpr int kPerLane = (kLength + 31) / 32;
  T of[kPerLane];

  /// first, first + 1, ..., with `last` repeated to the end.
  HAWKEYE_HOOK static Along counting(int first, int last) {
    Along result;
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) result.of[i] = min(first + 32 * i + lane_index(), last);
    return result;
  }

  /// Has `value(i)` where this has of[i].
  template <typename Value>
  HAWKEYE_HOOK static auto with(Value value) {
    Along<decltype(value(0)), kAxis, kLength> result;
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) result.of[i] = value(i);
    return result;
  }
};

template <typename T>
inline constexpr int kAxesOf = kNoAxis;
template <typename T, int kAxis, int kLength>
inline constexpr int kAxesOf<Along<T, kAxis, kLength>> = kAxis;
template <typename T>
inline constexpr int kAxesOf<Interval<T>> = kBothAxes;

template <typename T>
HAWKEYE_HOOK auto bounds_of(T plain) {
  if constexpr (kSame<T, float> || kSame<T, double>) {
    return Interval<T>{plain, plain};
  } else {
    return Integers{static_cast<int64_t>(plain), static_cast<int64_t>(plain)};
  }
}

template <typename T>
HAWKEYE_HOOK Interval<T> bounds_of(Interval<T> bounds) {
  return bounds;
}

/// The bounds of what all lanes hold, as Integers if that is not floats.
template <typename T>
HAWKEYE_HOOK auto bounds_of_warp(Interval<T> own) {
#pragma unroll
  for (int step = 16; step > 0; step /= 2) {
    own = interval::join(own, {__shfl_xor_sync(kAllLanes, own.low, step),
                               __shfl_xor_sync(kAllLanes, own.high, step)});
  }
  return interval::join(bounds_of(own.low), bounds_of(own.high));
}

template <typename T, int kAxis, int kLength>
HAWKEYE_HOOK auto bounds_of(const Along<T, kAxis, kLength>& values) {
  Interval<decltype(+T{})> own{values.of[0], values.of[0]};
#pragma unroll
  for (const T value : values.of) own = interval::join(own, {value, value});
  return bounds_of_warp(own);
}

#define HAWKEYE_TILE_OPERATOR(symbol, on_intervals)                  \
  template <typename A, typename B>                                  \
    requires((kAxesOf<A> | kAxesOf<B>) != kNoAxis)                   \
  HAWKEYE_HOOK auto operator symbol(const A& a, const B& b) {        \
    if constexpr ((kAxesOf<A> | kAxesOf<B>) == kBothAxes) {          \
      return interval::on_intervals(bounds_of(a), bounds_of(b));     \
    } else if constexpr (kAxesOf<A> == kNoAxis) {                    \
      return B::with([&](int i) { return a symbol b.of[i]; });       \
    } else if constexpr (kAxesOf<B> == kNoAxis) {                    \
      return A::with([&](int i) { return a.of[i] symbol b; });       \
    } else {                                                         \
      return A::with([&](int i) { return a.of[i] symbol b.of[i]; }); \
    }                                                                \
  }
HAWKEYE_TILE_OPERATOR(+, add)
HAWKEYE_TILE_OPERATOR(-, subtract)
HAWKEYE_TILE_OPERATOR(*, multiply)
HAWKEYE_TILE_OPERATOR(/, divide)
HAWKEYE_TILE_OPERATOR(%, remainder)
HAWKEYE_TILE_OPERATOR(&, both)
HAWKEYE_TILE_OPERATOR(|, either)
HAWKEYE_TILE_OPERATOR(^, just_one)
HAWKEYE_TILE_OPERATOR(==, equal)
HAWKEYE_TILE_OPERATOR(!=, unequal)
HAWKEYE_TILE_OPERATOR(<, less)
HAWKEYE_TILE_OPERATOR(<=, at_most)
HAWKEYE_TILE_OPERATOR(>, more)
HAWKEYE_TILE_OPERATOR(>=, at_least)
#undef HAWKEYE_TILE_OPERATOR

template <typename A>
  requires(kAxesOf<A> != kNoAxis)
HAWKEYE_HOOK auto operator-(const A& a) {
  return 0 - a;
}

template <typename A>
  requires(kAxesOf<A> != kNoAxis)
HAWKEYE_HOOK auto operator!(const A& a) {
  return a == 0;
}

/// The `at` of a tile. A whole warp uses it together.
template <int kQueries, int kKeys>
struct TileAt {
  int batch, head;
  Along<int, kQueryAxis, kQueries> query;
  Along<int, kKeyAxis, kKeys> key;

  template <typename T, typename Index>
  HAWKEYE_HOOK static auto load(const T* from, const Index& index) {
    if constexpr (kAxesOf<Index> == kNoAxis) {
      return read(from + index);
    } else if constexpr (kAxesOf<Index> != kBothAxes) {
      return Index::with([&](int i) { return read(from + index.of[i]); });
    } else if constexpr (kSame<decltype(read(from)), float>) {
      return bounds_of(from_bits(0x7fffffff));
    } else {
      return kSame<T, bool> ? Integers{0, 1} : interval::anything();
    }
  }

  template <typename T, typename Row, typename Column>
  HAWKEYE_HOOK static auto load(const T* from, const Row& row, int64_t stride,
                                const Column& column) {
    if constexpr (kAxesOf<Row> == kQueryAxis && kAxesOf<Column> == kKeyAxis) {
      const Integers span = bounds_of(column);
      const bool aligned =
          (reinterpret_cast<uintptr_t>(from + span.low) | stride * sizeof(T)) % 16 == 0;
      return bounds_of_warp(aligned && span.high - span.low == kKeys - 1
                                ? scan_vectors(from + span.low, row, stride)
                                : scan_elements(from, row, stride, column));
    } else {
      return load(from, row * stride + column);
    }
  }

 private:
  /// This lane's part of kKeys elements from each of `rows`. Eight lanes read a row.
  template <typename T>
  HAWKEYE_HOOK static auto scan_vectors(const T* from, const auto& rows, int64_t stride) {
    constexpr int kVectors = kKeys * sizeof(T) / 16;
    const auto first = +read(from + rows.of[0] * stride);
    Interval<decltype(+read(from))> own{first, first};
    uint32_t any = 0, all = ~0u;
#pragma unroll 1
    for (int vector = 0; vector < kVectors; vector += 8) {
#pragma unroll 2
      for (int row = 0; row < 32; row += 4) {
#pragma unroll
        for (const auto own_row : rows.of) {
          const T* line = from + __shfl_sync(kAllLanes, own_row, row + lane_index() / 8) * stride;
          const Words<4> words =
              reinterpret_cast<const Words<4>*>(line)[min(vector + lane_index() % 8, kVectors - 1)];
          if constexpr (kSame<T, bool>) {
            for (const uint32_t word : words.word) any |= word, all &= word;
          } else {
            T elements[16 / sizeof(T)];
            __builtin_memcpy(elements, &words, 16);
            for (const T element : elements) {
              own = interval::join(own, {widen(element), widen(element)});
            }
          }
        }
      }
    }
    if constexpr (kSame<T, bool>) own = {all == 0x01010101, any != 0};
    return own;
  }

  template <typename T>
  HAWKEYE_HOOK static auto scan_elements(const T* from, const auto& rows, int64_t stride,
                                         const auto& columns) {
    const auto first = +read(from + rows.of[0] * stride + columns.of[0]);
    Interval<decltype(+read(from))> own{first, first};
#pragma unroll 1
    for (int row = 0; row < 32; ++row) {
#pragma unroll
      for (const auto own_row : rows.of) {
        const T* line = from + __shfl_sync(kAllLanes, own_row, row) * stride;
#pragma unroll
        for (const auto column : columns.of) {
          const auto value = read(line + column);
          own = interval::join(own, {value, value});
        }
      }
    }
    return own;
  }
};

}  // namespace hawkeye::families::attention

#endif
