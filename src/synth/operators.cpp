#include "synth/operators.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "support/assets.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace hawkeye::synth {

HAWKEYE_DEFINE_JSON(Operator, name, family, ranks, shape, work, options, positive, keeps_sign,
                    needs_negatives, member, input, forward)

namespace {

/// Shorter axes make norms and scans degenerate, and leave a kernel nothing to do.
constexpr int64_t kSmallestSize = 4;

void check_options(const Operator& op, const Options& chosen) {
  for (const auto& [name, value] : chosen) {
    if (!op.options.contains(name)) throw bad_input("{} takes no `{}`.", op.name, name);
  }
  for (const auto& [name, values] : op.options) {
    if (!chosen.contains(name)) throw bad_input("{} needs `{}`.", op.name, name);
    const int64_t value = chosen.at(name);
    if (name != "out" && std::ranges::find(values, value) == values.end()) {
      throw bad_input("{}'s `{}` must be one of {}.", op.name, name, fmt::join(values, ", "));
    }
  }
}

Sizes apply_rule(const std::string& rule, Sizes sizes, const Options& chosen) {
  const auto map_space = [&](const std::function<int64_t(int64_t)>& change) {
    std::transform(sizes.begin() + 1, sizes.end(), sizes.begin() + 1, change);
  };
  if (rule == "last_becomes_out") {
    sizes.back() = chosen.at("out");
  } else if (rule == "last_becomes_first") {
    sizes.back() = sizes.front();
  } else if (rule == "halve_last") {
    if (sizes.back() % 2 != 0) throw bad_input("the last axis, {}, is odd.", sizes.back());
    sizes.back() /= 2;
  } else if (rule == "drop_axis") {
    sizes.erase(chosen.at("axis") == 1 ? sizes.begin() : sizes.end() - 1);
  } else if (rule == "convolve") {
    sizes.front() = chosen.at("out");
    map_space([&](int64_t size) { return (size - 1) / chosen.at("stride") + 1; });
  } else if (rule == "upsample") {
    sizes.front() = chosen.at("out");
    map_space([](int64_t size) { return 2 * size; });
  } else if (rule == "pool") {
    map_space([&](int64_t size) { return size / chosen.at("stride"); });
  }
  return sizes;
}

}  // namespace

Sizes Operator::output(const Sizes& in, const Options& chosen) const {
  check_options(*this, chosen);
  const int rank = static_cast<int>(in.size()) + 1;
  if (std::ranges::find(ranks, rank) == ranks.end()) {
    throw bad_input("{} takes rank {}, and x has rank {} there.", name, fmt::join(ranks, " or "),
                    rank);
  }
  if (chosen.contains("groups") && in.front() % chosen.at("groups") != 0) {
    throw bad_input("{} groups do not divide {} channels.", chosen.at("groups"), in.front());
  }
  Sizes out = apply_rule(shape, in, chosen);
  if (std::ranges::any_of(out, [](int64_t n) { return n < kSmallestSize || n > kLargestSize; })) {
    throw bad_input("{} gives the sizes [{}], and each must be from {} to {}.", name,
                    fmt::join(out, ", "), kSmallestSize, kLargestSize);
  }
  return out;
}

double Operator::flops(const Sizes& in, const Sizes& out, const Options& chosen) const {
  if (work.empty()) return 0;
  if (work == "product") return 2 * element_count(out) * in.back();
  const int64_t kernel = chosen.at("kernel");
  const double taps = in.size() == 3 ? kernel * kernel : kernel;
  return 2 * element_count(out) * in.front() * taps / (shape == "upsample" ? 4 : 1);
}

const std::vector<Operator>& operators() {
  static const auto all =
      Json::parse(asset_text("src/synth/operators.json")).get<std::vector<Operator>>();
  return all;
}

const Operator& find_operator(const std::string& name) {
  const auto found = std::ranges::find(operators(), name, &Operator::name);
  if (found == operators().end()) throw bad_input("there is no operator '{}'.", clip(name, 80));
  return *found;
}

double element_count(const Sizes& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), 1.0, std::multiplies<>());
}

}  // namespace hawkeye::synth
