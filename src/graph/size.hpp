#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "support/json.hpp"

namespace hawkeye {

/// A sum of products of symbols, with integer coefficients.
class Size {
 public:
  Size(int64_t constant = 0);
  static Size symbol(const std::string& name);
  /// A number, or a text such as "2*B*T + 1". `names` gives each symbol the name that it gets here.
  static Size parse(const Json& size, const std::map<std::string, std::string>& names);

  std::optional<int64_t> constant() const;
  std::set<std::string> symbols() const;
  /// None unless the quotient is such a sum too.
  std::optional<Size> divided_by(const Size& divisor) const;
  /// As C++: "2 * b * t + 1".
  std::string text() const;

  friend Size operator+(Size a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);
  friend Size operator-(const Size& a, const Size& b) { return a + b * -1; }
  bool operator==(const Size&) const = default;

 private:
  friend class SizeRanges;
  using Product = std::multiset<std::string>;

  std::pair<Product, int64_t> leading_term() const;

  std::map<Product, int64_t> terms_;  ///< No coefficient is 0.
};

using Sizes = std::vector<Size>;

Size product_of(std::span<const Size> sizes);

struct SizeRange {
  int64_t low = 1, high = 1, multiple = 1;
};

/// What holds for a size whatever values its symbols take.
class SizeRanges {
 public:
  void declare(const std::string& symbol, SizeRange range) { ranges_[symbol] = range; }

  /// An upper bound, exact unless terms of both signs share a symbol.
  int64_t highest(const Size& size) const;
  int64_t lowest(const Size& size) const { return -highest(size * -1); }
  /// The greatest number that always divides it; 0 for zero.
  int64_t divisor(const Size& size) const;

 private:
  std::map<std::string, SizeRange> ranges_;
};

}  // namespace hawkeye
