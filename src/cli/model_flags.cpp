#include "cli/model_flags.hpp"

#include "cli/search_flags.hpp"
#include "model/settings.hpp"

namespace hawkeye::cli {
namespace {

template <typename Value>
CLI::Option* add_model_flag(CLI::App& command, ModelFlags& flags, const char* flag,
                            const char* type, const char* field, const char* help) {
  return command
      .add_option_function<Value>(
          flag, [&flags, field](const Value& value) { flags.given[field] = value; }, help)
      ->type_name(type)
      ->group("Model");
}

}  // namespace

ModelSettings ModelFlags::settings() const { return resolve_settings(given); }

ModelSettings ModelFlags::settings_over(const ModelSettings& stored) const {
  return resolve_settings(given, stored);
}

void add_model_flags(CLI::App& command, ModelFlags& flags) {
  add_model_flag<std::string>(command, flags, "--model", "PROVIDER/NAME", "model",
                              "PROVIDER is openai, anthropic, gemini or local; or `none`");
  add_model_flag<std::string>(command, flags, "--base-url", "URL", "base_url",
                              "The server of a local model, or a gateway");
  add_model_flag<std::string>(command, flags, "--effort", "LEVEL", "effort",
                              "How hard it thinks: none, minimal, low, medium, high, xhigh, max");
  command
      .add_option_function<std::string>(
          "--prices",
          [&flags](const std::string& text) { flags.given["prices"] = parse_prices(text); },
          "Dollars per million tokens; the last two are for the cache")
      ->type_name("IN,OUT[,READ[,WRITE]]")
      ->group("Model");
  add_model_flag<int64_t>(command, flags, "--max-output-tokens", "N", "max_output_tokens",
                          "Limit on one reply, with its reasoning (default: the model's)")
      ->transform(token_count());
  add_model_flag<int64_t>(command, flags, "--context-tokens", "N", "context_tokens",
                          "The context window (default: what the server says)")
      ->transform(token_count());
  add_model_flag<double>(command, flags, "--idle-timeout", "TIME", "idle_timeout_seconds",
                         "Silence after which a request is repeated (default: 600)")
      ->transform(duration());
  add_model_flag<double>(command, flags, "--retry-time", "TIME", "retry_seconds",
                         "How long to keep retrying one request (default: 900)")
      ->transform(duration());
}

}  // namespace hawkeye::cli
