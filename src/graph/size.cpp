#include "graph/size.hpp"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <ranges>

#include "support/text.hpp"

namespace hawkeye {

Size::Size(int64_t constant) {
  if (constant != 0) terms_[{}] = constant;
}

Size Size::symbol(const std::string& name) {
  Size size;
  size.terms_[{name}] = 1;
  return size;
}

Size Size::parse(const Json& size, const std::map<std::string, std::string>& names) {
  if (size.is_number()) return size.get<int64_t>();
  Size sum;
  for (const auto& term : split(replace_all(size.get<std::string>(), "-", "+-1*"), '+')) {
    if (trim(term).empty()) continue;
    Size product = 1;
    for (const auto& piece : split(term, '*')) {
      const std::string factor = trim(piece);
      product = product * (names.contains(factor) ? symbol(names.at(factor)) : std::stoll(factor));
    }
    sum = sum + product;
  }
  return sum;
}

std::optional<int64_t> Size::constant() const {
  if (!symbols().empty()) return std::nullopt;
  return terms_.empty() ? 0 : terms_.begin()->second;
}

std::set<std::string> Size::symbols() const {
  std::set<std::string> all;
  for (const auto& [product, coefficient] : terms_) all.insert(product.begin(), product.end());
  return all;
}

std::pair<Size::Product, int64_t> Size::leading_term() const {
  return *std::ranges::max_element(
      terms_, {}, [](const auto& term) { return std::pair(term.first.size(), term.first); });
}

std::optional<Size> Size::divided_by(const Size& divisor) const {
  if (divisor == 0) return std::nullopt;
  const auto [below, factor] = divisor.leading_term();
  Size quotient;
  for (Size rest = *this; rest != 0;) {
    const auto [above, coefficient] = rest.leading_term();
    if (coefficient % factor != 0 || !std::ranges::includes(above, below)) return std::nullopt;
    Product left;
    std::ranges::set_difference(above, below, std::inserter(left, left.end()));
    Size step;
    step.terms_[left] = coefficient / factor;
    quotient = quotient + step;
    rest = rest - step * divisor;
  }
  return quotient;
}

std::string Size::text() const {
  std::string text;
  for (const auto& [product, coefficient] : terms_ | std::views::reverse) {
    std::vector<std::string> factors(product.begin(), product.end());
    if (factors.empty() || std::abs(coefficient) != 1) {
      factors.push_back(std::to_string(std::abs(coefficient)));
    }
    if (!text.empty()) text += coefficient < 0 ? " - " : " + ";
    text += (text.empty() && coefficient < 0 ? "-" : "") + join(factors, " * ");
  }
  return text.empty() ? "0" : text;
}

Size operator+(Size a, const Size& b) {
  for (const auto& [product, coefficient] : b.terms_) {
    a.terms_[product] += coefficient;
    if (a.terms_[product] == 0) a.terms_.erase(product);
  }
  return a;
}

Size operator*(const Size& a, const Size& b) {
  Size sum;
  for (const auto& [first, x] : a.terms_) {
    for (const auto& [second, y] : b.terms_) {
      Size::Product product = first;
      product.insert(second.begin(), second.end());
      Size term;
      term.terms_[product] = x * y;
      sum = sum + term;
    }
  }
  return sum;
}

Size product_of(std::span<const Size> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Size(1), std::multiplies());
}

int64_t SizeRanges::highest(const Size& size) const {
  int64_t sum = 0;
  for (auto [product, term] : size.terms_) {
    for (const auto& symbol : product) {
      term *= term > 0 ? ranges_.at(symbol).high : ranges_.at(symbol).low;
    }
    sum += term;
  }
  return sum;
}

int64_t SizeRanges::divisor(const Size& size) const {
  int64_t common = 0;
  for (auto [product, term] : size.terms_) {
    for (const auto& symbol : product) term *= ranges_.at(symbol).multiple;
    common = std::gcd(common, term);
  }
  return common;
}

}  // namespace hawkeye
