#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <random>

#include "support/stopwatch.hpp"

namespace hawkeye {

/// The waits between the attempts at one reply.
class Backoff {
 public:
  int failures() const { return failures_; }

  /// Counts a failure. Nothing if the wait would end more than `patience` seconds after the first.
  std::optional<double> next_wait(double requested_seconds, double patience) {
    if (failures_ == 0) since_first_ = {};
    const double usual = std::min(kLongestWait, std::ldexp(kFirstWait, std::min(failures_++, 16)));
    // Jitter, so that several conversations do not come back together.
    std::random_device random;
    const double jitter = std::uniform_real_distribution(1.0, 1.25)(random);
    // A server that keeps asking for short waits is believed a few times only.
    const bool trusted = requested_seconds > 0 && failures_ <= kTrustedHints;
    const double wait = jitter * (trusted ? requested_seconds : std::max(requested_seconds, usual));
    if (since_first_.seconds() + wait > patience) return std::nullopt;
    return wait;
  }

 private:
  static constexpr double kFirstWait = 0.5;
  static constexpr double kLongestWait = 60;
  static constexpr int kTrustedHints = 5;

  int failures_ = 0;
  Stopwatch since_first_;
};

}  // namespace hawkeye
