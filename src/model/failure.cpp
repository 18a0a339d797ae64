#include "model/failure.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <initializer_list>

#include "model/refusal.hpp"
#include "support/text.hpp"

namespace hawkeye {
namespace {

bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(phrases, [&](auto phrase) { return contains(text, phrase); });
}

const wire::Value& error_object(const wire::Value& body) {
  // Gemini can wrap it in an array.
  const wire::Value& outer = body.is_array() && !body.empty() ? body.front() : body;
  const wire::Value& inner = wire::field(outer, "error");
  return inner.is_null() ? outer : inner;
}

std::string error_message(const wire::Value& error) {
  if (error.is_string()) return error.get<std::string>();
  for (const char* name : {"message", "detail"}) {
    if (std::string text = wire::text(error, name); !text.empty()) return text;
  }
  return wire::dump(error);
}

/// The HTTP status that an error inside a stream stands for.
int implied_status(const wire::Value& error, std::string_view words) {
  if (const int64_t code = wire::count(error, "code"); code >= 400 && code < 600) {
    return static_cast<int>(code);
  }
  if (mentions(words, {"authentication_error", "permission_error"})) return 401;
  if (mentions(words, {"rate_limit", "server_error"})) return 500;
  return mentions(words, {"invalid_request_error", "_mismatch"}) ? 400 : 500;
}

/// Providers' statuses overlap, so the words decide first: an exhausted quota can be a 400 or a
/// 429, and an overflow a 400, 429 or 500.
RequestFailure::Kind kind_of(int status, std::string_view words) {
  using enum RequestFailure::Kind;
  // First: these come with any status, and may quote any words of the request.
  if (mentions(words, {"invalid_prompt", "content_filter", "content filtering", "bio_policy",
                       "cyber_policy", "policy_violation", "policyviolation", "flagged_input",
                       "requires moderation", "content exists risk", ":\"refusal\""})) {
    return kPolicy;
  }
  if (status == 402 ||
      mentions(words, {"insufficient_quota", "billing_error", "billing_hard_limit",
                       "billing_not_active", "spend_limit", "spend limit", "spending cap",
                       "credit balance", "credits are depleted", "api usage limits",
                       "budget_exceeded", "perday", "limit: 0,"})) {
    return kQuota;
  }
  if (status == 413 ||
      mentions(words, {"context_length_exceeded", "exceed_context_size", "context size",
                       "prompt is too long", "input is too long", "context length",
                       "context window", "exceed context limit", "maximum model length",
                       "exceeds the maximum number of tokens", "request too large",
                       "request_json_values_limit"})) {
    return kOverflow;
  }
  if (status == 401 || mentions(words, {"api_key_invalid", "invalid_api_key"})) return kKey;
  if (mentions(words, {"model_not_found"})) return kUnknownModel;
  if (status == 403) return kKey;
  if (status == 404) return mentions(words, {"model"}) ? kUnknownModel : kRejected;
  if (status == 407) return kConnection;
  if (mentions(words, {"tool_use_failed", "error parsing tool call", "failed to parse tool call",
                       "failed to parse input at pos", "does not match the expected"})) {
    return kMalformedCall;
  }
  // llama.cpp answers 500 when the model's chat template refuses the history.
  if (mentions(words, {"jinja exception", "roles must alternate"})) return kRejected;
  // 499 is Google's, for a request that it cancelled itself.
  const bool passing = status == 408 || status == 409 || status == 429 || status >= 499;
  return passing && status != 501 ? kPassing : kRejected;
}

std::string policy_detail(const wire::Value& error, std::string explanation) {
  const wire::Value& misalignment = wire::field(error, "misalignment");  // OpenAI
  const wire::Value& metadata = wire::field(error, "metadata");          // OpenRouter
  auto categories =
      fired_filters(wire::field(wire::field(error, "innererror"), "content_filter_result"));
  categories.insert(categories.begin(),
                    {wire::text(error, "code"), wire::text(metadata, "error_type"),
                     wire::text(misalignment, "error_type")});
  for (const auto& reason : wire::list(metadata, "reasons")) {
    if (reason.is_string()) categories.push_back(reason.get<std::string>());
  }
  explanation += ' ' + wire::text(misalignment, "detailed_explanation");
  return refusal_detail(std::move(categories), trim(explanation));
}

}  // namespace

RequestFailure classify_error(int status, const wire::Value& body) {
  const wire::Value& error = error_object(body);
  const std::string words = lower_case(wire::dump(error));
  RequestFailure failure{
      .kind = kind_of(status != 0 ? status : implied_status(error, words), words),
      .message = trim(error_message(error))};
  if (failure.kind == RequestFailure::Kind::kPolicy) {
    failure.message = policy_detail(error, failure.message);
  } else if (status != 0) {
    failure.message = trim(fmt::format("HTTP {}: {}", status, failure.message));
  }
  for (const auto& detail : wire::list(error, "details")) {
    const double delay = std::strtod(wire::text(detail, "retryDelay").c_str(), nullptr);
    failure.wait_seconds = std::max(failure.wait_seconds, delay);
  }
  return failure;
}

RequestFailure classify_response(const HttpResponse& response) {
  using enum RequestFailure::Kind;
  if (response.status < 300) {
    return {.kind = response.transfer == Transfer::kMisconfigured ? kConnection : kPassing,
            .message = response.transfer_error};
  }
  const auto header = [&](const char* name) {
    const auto found = response.headers.find(name);
    return found == response.headers.end() ? std::string() : found->second;
  };
  if (response.status < 400) {
    return {.kind = kRejected,
            .message = fmt::format("HTTP {}: a redirect to {}, which is not followed",
                                   response.status, header("location"))};
  }
  RequestFailure failure =
      classify_error(response.status, wire::parse(response.body).value_or(response.body));
  failure.wait_seconds = std::max(failure.wait_seconds, requested_wait(response));
  if (failure.kind == kPassing && header("x-should-retry") == "false") failure.kind = kRejected;
  if (failure.kind == kRejected && header("x-should-retry") == "true") failure.kind = kPassing;
  return failure;
}

}  // namespace hawkeye
