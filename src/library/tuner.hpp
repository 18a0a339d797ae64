#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "evaluate/verdict.hpp"

namespace hawkeye {

struct TunerOptions {
  /// A quick verdict on one variant. Called from several threads.
  std::function<Verdict(const std::string& source)> screen;
  /// Asked before each variant, with the number screened so far.
  std::function<bool(int screened)> should_stop = [](int) { return false; };
  int threads = 1;
  int most_variants = 48;
};

/// One setting of the knobs, screened.
struct Variant {
  std::string knobs;  ///< What differs from the source; empty for the source itself.
  Status status = Status::kNotRun;
  std::optional<double> time_us;
};
HAWKEYE_DECLARE_JSON(Variant);

struct Finalist {
  std::string knobs;
  std::string source;
};

struct TunerResult {
  std::vector<Variant> variants;    ///< Fastest first, failures last.
  std::vector<Finalist> finalists;  ///< The few that beat the source and deserve a full verdict.
};

/// Searches the values of the source's knobs. It changes one knob at a time, and then combines the
/// values that were not slow, for as long as that helps.
TunerResult tune(const std::string& source, const TunerOptions& options);

}  // namespace hawkeye
