#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "support/json.hpp"
#include "target/machine_code.hpp"
#include "target/wait_probe.hpp"

namespace hawkeye {

enum class Status {
  kNotRun,
  kCorrect,
  kWrong,
  kCompileError,
  kCrash,
  kTimeout,
  kUnsupported,
  kEmulated
};
HAWKEYE_DECLARE_JSON(Status);
/// As the JSON spells it: "compile_error".
std::string to_string(Status status);

/// The `device` of a verdict under --emulate.
constexpr const char* kEmulatorsName = "the emulator";

/// Raised whenever the checks begin to refuse kernels that they passed before.
constexpr int kChecksVersion = 3;

/// A 95% confidence interval.
struct Interval {
  double low = 0;
  double high = 0;
};
HAWKEYE_DECLARE_JSON(Interval);

struct Ratio {
  double value = 0;
  Interval interval;
};
HAWKEYE_DECLARE_JSON(Ratio);

/// The tolerance for one output on the op's own inputs, and the kernel's error against it.
struct Accuracy {
  std::string output;
  std::string reference;  ///< float64, or own: the op in its own precision.
  double norm_error = 0;
  double norm_tolerance = 0;
  double element_error = 0;
  double element_tolerance = 0;
  double own_norm_error = 0;  ///< PyTorch's, against float64.
};
HAWKEYE_DECLARE_JSON(Accuracy);

struct Roofline {
  std::string bound;    ///< memory or compute
  double floor_us = 0;  ///< The least time that the device's peak rates allow.
  double share = 0;     ///< floor_us over the kernel's time.
  double memory_floor_us = 0;
  double compute_floor_us = 0;
};
HAWKEYE_DECLARE_JSON(Roofline);

struct ShapeTiming {
  std::string set;
  double time_us = 0;
  Interval time_interval_us;
  std::map<std::string, double> baseline_us;
  std::map<std::string, Ratio> speedups;
  std::optional<double> prepare_us;  ///< hawkeye_prepare, which is timed apart.
  int samples = 0;
};
HAWKEYE_DECLARE_JSON(ShapeTiming);

/// The counters of one kernel launch.
struct Launch {
  std::string kernel;
  std::map<std::string, double> counters;
};
HAWKEYE_DECLARE_JSON(Launch);

/// What a build with the wait probe showed.
struct WaitReport {
  std::vector<WarpRole> roles;
  double time_us = 0;  ///< Of that build.
  std::string fault;   ///< Why there is nothing to show.
};
HAWKEYE_DECLARE_JSON(WaitReport);

struct ScorecardRow {
  std::string strategy;
  std::string state;  ///< used, missing, not_applicable or unknown
  std::string evidence;
};
HAWKEYE_DECLARE_JSON(ScorecardRow);

/// All that is known of one candidate. Times and speed-ups are set only when it is correct; with
/// several shapes they are geometric means, and counters are the first shape's.
struct Verdict {
  Status status = Status::kNotRun;
  std::string reason;

  std::optional<double> time_us;
  std::optional<Interval> time_interval_us;
  std::map<std::string, double> baseline_us;
  std::map<std::string, Ratio> speedups;  ///< Over each baseline.
  std::optional<double> speedup;          ///< Over the fastest baseline.
  std::optional<Interval> speedup_interval;
  std::optional<double> export_us;     ///< A winner's, as PyTorch calls it: with the host's time.
  std::optional<double> sustained_us;  ///< A winner's, called back to back: at the power limit.
  std::optional<int> sustained_clock_mhz;           ///< A GPU's cores' clock under that load.
  std::map<std::string, Ratio> sustained_speedups;  ///< Over each rival kernel.
  std::optional<int> reward;
  std::vector<ShapeTiming> shapes;
  std::optional<Roofline> roofline;

  std::vector<Accuracy> accuracy;
  std::vector<std::string> checks;  ///< The kinds of input that it passed on.
  int calls = 0;                    ///< Every one was verified.
  std::string memcheck;             ///< passed, or why it did not run; empty if not asked for.
  size_t workspace_bytes = 0;
  /// Under --backward: what is held between the passes at the first shape, less the weights.
  std::optional<size_t> saved_bytes, pytorch_saved_bytes;
  std::string precision;  ///< Set if it is clearly coarser than its type, though within the limits.

  // Set once it has passed the further cases too.
  int checks_version = 0;
  int dropped_cases = 0;                 ///< The op itself raised, overflowed or lost its accuracy.
  std::vector<std::string> unvaried;     ///< Inputs that no case changed.
  int mutants = 0;                       ///< Faulty versions of the op that were tried.
  std::vector<std::string> blind_spots;  ///< Those that no case told from the op.
  std::optional<bool> deterministic;     ///< Whether repeated calls gave the same gradients.
  /// From an input's place to that of the tensor whose gradient it shares. Outputs follow inputs.
  std::map<int, int> equal_gradients;

  /// Over the whole call: totals (".sum") are added up, and rates are weighted by duration.
  std::map<std::string, double> counters;
  std::vector<Launch> launches;
  std::string counters_note;  ///< Why there are none.
  MachineCode code;
  std::optional<WaitReport> waits;  ///< Only where they were asked for.

  // Filled by the taxonomy, from the fields above.
  std::vector<ScorecardRow> scorecard;
  std::string bottleneck;
  std::optional<double> gain_us;  ///< The most that removing it could win, at the first shape.
  std::vector<std::string> read_next;
  std::string remedy;

  std::string arch;
  std::string device;            ///< Empty if nothing ran.
  std::optional<int> clock_mhz;  ///< Just after the timed calls.
  bool backward = false;         ///< Times are of both passes.
  bool allow_tf32 = false;
  bool allow_libraries = false;
  std::string compiler_output;
  std::string kernel_output;  ///< What the kernel printed.
  std::vector<std::string> warnings;
  std::map<std::string, double> stage_seconds;

  bool correct() const { return status == Status::kCorrect; }
  /// It passed on the emulator, which is no proof that it is correct. It has no time.
  bool emulated() const { return status == Status::kEmulated; }
  bool passed() const { return correct() || emulated(); }
};
HAWKEYE_DECLARE_JSON(Verdict);

/// Whether both are correct and `challenger` is faster beyond the noise of the two measurements.
bool faster_beyond_noise(const Verdict& challenger, const Verdict& holder);

/// "correct, 184 us, 1.02x eager, 1.03x compile", or the status and the first line of the reason.
std::string one_line(const Verdict& verdict);

}  // namespace hawkeye
