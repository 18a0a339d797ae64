#include "evaluate/statistics.hpp"

#include <algorithm>
#include <cmath>

namespace hawkeye {

double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

Interval median_interval(std::vector<double> samples) {
  std::ranges::sort(samples);
  // The number of samples below the median is binomial. Trim while each tail stays within 2.5%.
  const auto count = static_cast<double>(samples.size());
  double term = std::pow(0.5, count);
  double tail = term;
  size_t trimmed = 0;
  while (2 * (trimmed + 1) < samples.size()) {
    term *= (count - trimmed) / (trimmed + 1.0);
    tail += term;
    if (tail > 0.025) break;
    ++trimmed;
  }
  return {.low = samples[trimmed], .high = samples[samples.size() - 1 - trimmed]};
}

Ratio paired_ratio(const std::vector<double>& numerators, const std::vector<double>& denominators) {
  std::vector<double> ratios(numerators.size());
  std::ranges::transform(numerators, denominators, ratios.begin(), std::divides());
  const double value = median(numerators) / median(denominators);
  const Interval interval = median_interval(ratios);
  return {.value = value,
          .interval = {std::min(interval.low, value), std::max(interval.high, value)}};
}

double geometric_mean(const std::vector<double>& values) {
  if (values.size() == 1) return values.front();
  double logarithms = 0;
  for (const double value : values) logarithms += std::log(value);
  return std::exp(logarithms / values.size());
}

}  // namespace hawkeye
