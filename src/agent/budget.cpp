#include "agent/budget.hpp"

#include <fmt/core.h>

namespace hawkeye {
namespace {

std::string format_tokens(int64_t tokens) {
  if (tokens < 10'000) return std::to_string(tokens);
  if (tokens < 1'000'000) return fmt::format("{}k", tokens / 1000);
  return fmt::format("{:.1f}M", tokens / 1e6);
}

}  // namespace

std::optional<std::string> deadline_reached(const Run& run) {
  const auto record = run.view();
  const Budget& budget = record->settings().budget;
  const auto* best = record->best();
  if (budget.target_speedup && best && best->latest().speedup >= budget.target_speedup) {
    return "target";
  }
  if (budget.seconds && run.seconds() >= *budget.seconds) return "time";
  return std::nullopt;
}

std::optional<std::string> budget_spent(const Run& run, int pending_turns) {
  const auto record = run.view();
  const Budget& budget = record->settings().budget;
  if (auto cause = deadline_reached(run)) return cause;
  if (record->turns + pending_turns >= budget.turns) return "turns";
  if (budget.tokens && record->usage.total() >= *budget.tokens) return "tokens";
  if (budget.dollars && record->dollars >= budget.dollars) return "cost";
  return std::nullopt;
}

std::string turns_left(const RunSettings& settings, int turns_taken) {
  if (settings.model.model.empty()) return "";
  return fmt::format("Turns left: {}.", std::max(settings.budget.turns - turns_taken, 0));
}

std::string describe_spend(const RunRecord& run) {
  std::string text =
      fmt::format("{}/{} turns, {}{} tokens", run.turns, run.settings().budget.turns,
                  run.usage.estimated ? "about " : "", format_tokens(run.usage.total()));
  if (run.dollars) text += fmt::format(", ${:.2f}", *run.dollars);
  return text;
}

}  // namespace hawkeye
