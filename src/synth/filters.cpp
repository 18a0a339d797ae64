#include "synth/filters.hpp"

#include <algorithm>
#include <cmath>

#include "support/assets.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace hawkeye::synth {
namespace {

constexpr int kScalingTries = 4;
/// The verifier holds several copies of a tensor, some of them in float64.
constexpr double kDeviceBytesPerElement = 160;
constexpr double kLargestTensor = 1 << 30;

double target_ms(const Terms& terms) {
  return std::min(1.7 * terms.min_ms, std::sqrt(terms.min_ms * terms.max_ms));
}

/// Rounded up to two significant bits, as real batch sizes are, and within the device's memory.
int64_t usable_batch(double wanted, const Graph& graph, const Machine& machine) {
  const double room =
      machine.device ? machine.device->memory_bytes / kDeviceBytesPerElement : kLargestTensor;
  const double most = std::max(1.0, std::min(room, kLargestTensor) / graph.largest_tensor());
  const double batch = std::clamp(wanted, 1.0, most);
  const double unit = std::max(1.0, std::exp2(std::floor(std::log2(batch)) - 2));
  return static_cast<int64_t>(std::min(std::round(batch / unit), std::floor(most / unit)) * unit);
}

/// The filter whose words are in one of the oracle's errors or warnings; empty if there is none.
std::string filter_by_words(const std::string& message) {
  static const auto filters = Json::parse(asset_text("src/synth/filter_words.json"))
                                  .get<std::map<std::string, std::string>>();
  for (const auto& [words, filter] : filters) {
    if (contains(message, words)) return filter;
  }
  return "";
}

/// Which filter an error in opening or timing a task belongs to.
std::string filter_of(const Error& error) {
  if (std::string filter = filter_by_words(error.what()); !filter.empty()) return filter;
  if (error.code() != ExitCode::kBadInput) throw error;
  return "eager";
}

/// A user's op gets a warning where the verifier is weak. A model in training would find the gap.
std::string weakness(const OpInfo& op) {
  const auto found = std::ranges::find_if(op.warnings, [](const std::string& warning) {
    return filter_by_words(warning) == "self_test";
  });
  return found == op.warnings.end() ? "" : *found;
}

void time_in_eager_mode(Fate& fate, const Terms& terms, const std::shared_ptr<Worker>& worker,
                        const fs::path& file) {
  Evaluator evaluator(worker, {.path = file, .baseline = "eager"});
  fate.reason = weakness(evaluator.op());
  if (!fate.reason.empty()) {
    fate.filter = "self_test";
    return;
  }
  fate.baseline_us = evaluator.time_baselines();
  const double time_us = fate.baseline_us.at("eager");
  fate.filter = time_us < terms.min_ms * 1e3   ? "too_fast"
                : time_us > terms.max_ms * 1e3 ? "too_slow"
                                               : "";
  if (!fate.filter.empty()) {
    fate.reason = fmt::format("{} at BATCH={}", format_microseconds(time_us), fate.batch);
  }
}

}  // namespace

int64_t first_batch(const Graph& graph, const Terms& terms, const Machine& machine) {
  const bool cpu = machine.architecture.target == "cpu";
  const bool wide = terms.dtype == "float32";
  // Rough rates of eager PyTorch, per millisecond. The measurement that follows corrects them.
  const double bytes_rate = cpu ? 1e7 : 1.8e9;
  const double flops_rate = cpu ? 8e7 : (wide ? 3.5e10 : 4e11);
  const double ms =
      graph.elements_moved() * (wide ? 4 : 2) / bytes_rate + graph.flops() / flops_rate;
  return usable_batch(target_ms(terms) / ms, graph, machine);
}

Fate try_task(const Graph& graph, const Terms& terms, const std::shared_ptr<Worker>& worker,
              const fs::path& file) {
  Fate fate{.batch = first_batch(graph, terms, worker->machine())};
  try {
    for (int tries = 1;; ++tries) {
      write_file(file, graph.render(fate.batch, terms.dtype));
      time_in_eager_mode(fate, terms, worker, file);
      if (!fate.filter.starts_with("too_") || tries == kScalingTries) break;
      const double factor = target_ms(terms) * 1e3 / fate.baseline_us.at("eager");
      const int64_t batch = usable_batch(fate.batch * factor, graph, worker->machine());
      if (batch == fate.batch) break;
      fate.batch = batch;
    }
    if (fate.filter.empty() && terms.compile) {
      fate.baseline_us.merge(
          Evaluator(worker, {.path = file, .baseline = "compile"}).time_baselines());
      if (!fate.baseline_us.contains("compile")) {
        fate.filter = "compile";
        fate.reason = "torch.compile failed";
      }
    }
  } catch (const Error& error) {
    fate.filter = filter_of(error);
    fate.reason = replace_all(error.what(), file.string(), file.filename().string());
  }
  return fate;
}

}  // namespace hawkeye::synth
