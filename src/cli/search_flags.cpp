#include "cli/search_flags.hpp"

#include <cmath>

namespace hawkeye::cli {
namespace {

/// A number with an optional unit, as a plain number.
CLI::Validator with_units(std::map<std::string, double> factors, std::string example) {
  const auto convert = [factors = std::move(factors),
                        example = std::move(example)](std::string& text) {
    char* unit = nullptr;
    const double number = std::strtod(text.c_str(), &unit);
    const bool in_range = number >= 0 && number < 1e12;  // False for NaN.
    const auto factor = factors.find(unit);
    if (unit == text.c_str() || factor == factors.end() || !in_range) {
      return text + " is not an amount such as " + example;
    }
    // To a millionth, so that 4.1M is whole.
    const double value = std::round(number * factor->second * 1e6) / 1e6;
    text = value == std::floor(value) ? std::to_string(std::llround(value)) : std::to_string(value);
    return std::string();
  };
  return {convert, ""};
}

CLI::Validator between(int low, int high) { return CLI::Range(low, high).description(""); }

}  // namespace

CLI::Validator duration() {
  return with_units({{"", 1}, {"s", 1}, {"m", 60}, {"h", 3600}}, "90, 30m or 8h");
}

CLI::Validator token_count() {
  return with_units({{"", 1}, {"k", 1e3}, {"K", 1e3}, {"M", 1e6}}, "500k or 20M");
}

CLI::Validator positive_number() {
  return {[](const std::string& text) {
            const double number = std::strtod(text.c_str(), nullptr);
            return number > 0 && std::isfinite(number) ? "" : text + " is not a number above 0";
          },
          ""};
}

void add_budget_flags(CLI::App& command, RunSettings& settings) {
  const auto add = [&](const char* flag, auto& value, const char* type, const char* help) {
    return command.add_option(flag, value, help)->type_name(type)->group("Budget");
  };
  Budget& budget = settings.budget;
  add("--turns", budget.turns, "N", "Replies that edit, evaluate or read (default: 100)")
      ->check(between(0, 1'000'000));
  add("--max-tokens", budget.tokens, "N", "Input and output tokens in all: 500k, 20M")
      ->transform(token_count());
  add("--max-cost", budget.dollars, "DOLLARS", "Needs --prices")->check(positive_number());
  add("--max-time", budget.seconds, "TIME", "Of the whole run: 90 (seconds), 30m, 8h")
      ->transform(duration());
  add("--target-speedup", budget.target_speedup, "X", "Stop at this speed-up")
      ->check(positive_number());
  add("--agents", settings.agents, "N",
      "Conversations at once, which share their results (default: 1)")
      ->check(between(1, 64));
  add("--plateau", settings.plateau, "N",
      "Evaluations without a gain before a fresh start (default: 15)")
      ->check(between(1, 1'000'000));
}

void add_search_flags(CLI::App& command, RunSettings& settings) {
  constexpr const char* kGroup = "Search";
  const auto add = [&](const char* flag, auto& value, const char* type, const char* help) {
    return command.add_option(flag, value, help)
        ->type_name(type)
        ->allow_extra_args(false)
        ->group(kGroup);
  };
  add("--from", settings.from, "KERNEL", "A kernel to start from, or to port; repeatable");
  command
      .add_flag_callback(
          "--no-library", [&settings] { settings.library = false; },
          "Leave out the generated kernel, the shipped ones and your pool")
      ->group(kGroup);
  add("--tune-time", settings.tune_seconds, "TIME",
      "For one sweep of the tuner; 0 turns it off (default: 60)")
      ->transform(duration());
  add("--hint", settings.hints, "TEXT", "Something that the model should know; repeatable");
  add("--context", settings.context, "taxonomy|none|DIR",
      "What the model may read: the grid (default), nothing, or your documents");
  add("--prompts", settings.prompts, "DIR", "Files that replace the prompts of their name");
}

}  // namespace hawkeye::cli
