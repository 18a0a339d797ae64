// Interval arithmetic with C's meaning. Each result holds every value that the operation can give.
#ifndef HAWKEYE_ATTENTION_INTERVAL_H
#define HAWKEYE_ATTENTION_INTERVAL_H

#include <hawkeye/hooks/element.h>

namespace hawkeye::families::attention {

/// Both ends included. Floats have NaN for an end where nothing is known.
template <typename T>
struct Interval {
  T low, high;
};

/// A truth value is one too: [0, 0] nowhere, [0, 1] perhaps somewhere, [1, 1] everywhere.
using Integers = Interval<int64_t>;

namespace interval {

/// These two keep a NaN.
template <typename T>
HAWKEYE_HOOK T lesser(T a, T b) {
  return a < b || a != a ? a : b;
}

template <typename T>
HAWKEYE_HOOK T greater(T a, T b) {
  return a > b || a != a ? a : b;
}

template <typename T>
HAWKEYE_HOOK Interval<T> join(Interval<T> a, Interval<T> b) {
  return {lesser(a.low, b.low), greater(a.high, b.high)};
}

HAWKEYE_HOOK Integers anything() { return {INT64_MIN, INT64_MAX}; }
HAWKEYE_HOOK Integers truth(bool always, bool never) { return {always, !never}; }
HAWKEYE_HOOK bool is_truth(Integers a) { return a.low >= 0 && a.high <= 1; }

template <int kBits>
HAWKEYE_HOOK bool within_bits(Integers a, Integers b) {
  const Integers both = join(a, b);
  return both.low > -(int64_t{1} << kBits) && both.high < int64_t{1} << kBits;
}

HAWKEYE_HOOK Integers spanning(int64_t a, int64_t b, int64_t c, int64_t d) {
  return join(Integers{lesser(a, b), greater(a, b)}, Integers{lesser(c, d), greater(c, d)});
}

HAWKEYE_HOOK Integers add(Integers a, Integers b) {
  return within_bits<62>(a, b) ? Integers{a.low + b.low, a.high + b.high} : anything();
}

HAWKEYE_HOOK Integers subtract(Integers a, Integers b) {
  return within_bits<62>(a, b) ? Integers{a.low - b.high, a.high - b.low} : anything();
}

HAWKEYE_HOOK Integers multiply(Integers a, Integers b) {
  if (!within_bits<31>(a, b)) return anything();
  return spanning(a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high);
}

HAWKEYE_HOOK bool can_divide(Integers a, Integers b) {
  return within_bits<62>(a, b) && (b.low > 0 || b.high < 0);
}

HAWKEYE_HOOK Integers divide(Integers a, Integers b) {
  if (!can_divide(a, b)) return anything();
  return spanning(a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high);
}

HAWKEYE_HOOK Integers remainder(Integers a, Integers b) {
  if (!can_divide(a, b)) return anything();
  if (b.low == b.high && a.low / b.low == a.high / b.low) return {a.low % b.low, a.high % b.low};
  const int64_t largest = greater(b.high, -b.low) - 1;
  return {a.low < 0 ? -largest : 0, a.high > 0 ? largest : 0};
}

HAWKEYE_HOOK Integers both(Integers a, Integers b) {
  return is_truth(join(a, b)) ? Integers{a.low & b.low, a.high & b.high} : anything();
}

HAWKEYE_HOOK Integers either(Integers a, Integers b) {
  return is_truth(join(a, b)) ? Integers{a.low | b.low, a.high | b.high} : anything();
}

HAWKEYE_HOOK Integers less(auto a, auto b) { return truth(a.high < b.low, a.low >= b.high); }
HAWKEYE_HOOK Integers at_most(auto a, auto b) { return truth(a.high <= b.low, a.low > b.high); }
HAWKEYE_HOOK Integers more(auto a, auto b) { return less(b, a); }
HAWKEYE_HOOK Integers at_least(auto a, auto b) { return at_most(b, a); }

HAWKEYE_HOOK Integers equal(auto a, auto b) {
  return truth(a.high <= b.low && b.high <= a.low, a.high < b.low || b.high < a.low);
}

HAWKEYE_HOOK Integers unequal(auto a, auto b) {
  const Integers same = equal(a, b);
  return {1 - same.high, 1 - same.low};
}

HAWKEYE_HOOK Integers just_one(Integers a, Integers b) {
  return is_truth(join(a, b)) ? unequal(a, b) : anything();
}

}  // namespace interval

}  // namespace hawkeye::families::attention

#endif
