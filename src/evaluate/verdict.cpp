#include "evaluate/verdict.hpp"

#include <algorithm>
#include <array>

#include "support/error.hpp"
#include "support/text.hpp"

namespace hawkeye {
namespace {

constexpr std::array<std::string_view, 8> kStatusNames = {
    "not_run", "correct", "wrong", "compile_error", "crash", "timeout", "unsupported", "emulated"};

}  // namespace

std::string to_string(Status status) {
  return std::string(kStatusNames.at(static_cast<size_t>(status)));
}

void to_json(Json& json, const Status& value) { json = to_string(value); }

void from_json(const Json& json, Status& value) {
  const auto* found = std::ranges::find(kStatusNames, json.get<std::string>());
  if (found == kStatusNames.end()) throw bad_input("unknown verdict status {}", to_text(json));
  value = static_cast<Status>(found - kStatusNames.begin());
}

HAWKEYE_DEFINE_JSON(Interval, low, high)
HAWKEYE_DEFINE_JSON(Ratio, value, interval)
HAWKEYE_DEFINE_JSON(Accuracy, output, reference, norm_error, norm_tolerance, element_error,
                    element_tolerance, own_norm_error)
HAWKEYE_DEFINE_JSON(Roofline, bound, floor_us, share, memory_floor_us, compute_floor_us)
HAWKEYE_DEFINE_JSON(ShapeTiming, set, time_us, time_interval_us, baseline_us, speedups, prepare_us,
                    samples)
HAWKEYE_DEFINE_JSON(Launch, kernel, counters)
HAWKEYE_DEFINE_JSON(WaitReport, roles, time_us, fault)
HAWKEYE_DEFINE_JSON(ScorecardRow, strategy, state, evidence)
HAWKEYE_DEFINE_JSON(Verdict, status, reason, time_us, time_interval_us, baseline_us, speedups,
                    speedup, speedup_interval, export_us, sustained_us, sustained_clock_mhz,
                    sustained_speedups, reward, shapes, roofline, accuracy, checks, calls, memcheck,
                    workspace_bytes, saved_bytes, pytorch_saved_bytes, deterministic,
                    equal_gradients, backward, precision, checks_version, dropped_cases, unvaried,
                    mutants, blind_spots, counters, launches, counters_note, code, scorecard, waits,
                    bottleneck, gain_us, read_next, remedy, arch, device, clock_mhz, allow_tf32,
                    allow_libraries, compiler_output, kernel_output, warnings, stage_seconds)

bool faster_beyond_noise(const Verdict& challenger, const Verdict& holder) {
  // An interval covers the scatter within one evaluation, not the drift from one to the next.
  constexpr double kDrift = 1.005;
  return challenger.correct() && holder.correct() && challenger.time_interval_us &&
         holder.time_interval_us &&
         challenger.time_interval_us->high * kDrift < holder.time_interval_us->low;
}

std::string one_line(const Verdict& verdict) {
  std::string line = to_string(verdict.status);
  if (!verdict.time_us) {
    if (verdict.reason.empty()) return line;
    return line + ": " + verdict.reason.substr(0, verdict.reason.find('\n'));
  }
  line += ", " + format_microseconds(*verdict.time_us);
  for (const auto& [name, ratio] : verdict.speedups)
    line += fmt::format(", {:.2f}x {}", ratio.value, name);
  return line;
}

}  // namespace hawkeye
