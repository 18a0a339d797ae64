#pragma once

#include <vector>

#include "evaluate/verdict.hpp"

// Medians and their distribution-free intervals, since times have long tails. No sample is empty.

namespace hawkeye {

double median(std::vector<double> samples);

/// The order statistics that hold the true median with 95% confidence; all of a sample below six.
Interval median_interval(std::vector<double> samples);

/// The ratio of two medians. The samples are paired by round, so slow drift leaves the interval.
Ratio paired_ratio(const std::vector<double>& numerators, const std::vector<double>& denominators);

double geometric_mean(const std::vector<double>& values);

}  // namespace hawkeye
