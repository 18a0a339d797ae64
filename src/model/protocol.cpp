#include "model/protocol.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "support/text.hpp"

namespace hawkeye {
namespace {

// Nine letters and digits, which is the only form that Mistral's chat templates accept.
constexpr std::string_view kInventedPrefix = "hk";
constexpr size_t kInventedLength = 9;

}  // namespace

Reply Decoder::take(size_t turn) {
  turn_ = turn;
  reply_.message.role = Role::kAssistant;
  assemble();
  if (!reply_.has_message()) reply_.message = {};
  return std::move(reply_);
}

void Decoder::grow(size_t bytes, const char* activity) {
  content_bytes_ += bytes;
  if (bytes > 0) activity_ = activity;
}

void Decoder::stop(Outcome outcome, std::string detail) {
  if (refused() && outcome != Outcome::kRefused) return;
  stopped_ = true;
  reply_.outcome = outcome;
  reply_.detail = outcome == Outcome::kComplete ? std::string() : std::move(detail);
}

void Decoder::reopen() {
  stopped_ = false;
  reply_.usage = {};
}

void Decoder::fail(const wire::Value& error) {
  if (!failure_) failure_ = classify_error(0, error);
  close();
}

const ToolCall& Decoder::add_call(std::string id, std::string name, std::string arguments) {
  auto& calls = reply_.message.calls;
  if (id.empty() || std::ranges::find(calls, id, &ToolCall::id) != calls.end()) {
    id = fmt::format("{}{:04x}{:03x}", kInventedPrefix, turn_ % 0x10000, calls.size() % 0x1000);
  }
  if (trim(arguments).empty()) arguments = "{}";
  if (name.empty()) name = "unnamed";
  return calls.emplace_back(ToolCall{std::move(id), std::move(name), std::move(arguments)});
}

bool is_invented_id(const std::string& id) {
  return id.size() == kInventedLength && id.starts_with(kInventedPrefix);
}

std::vector<std::string> Protocol::headers() const {
  if (endpoint_.key.empty()) return {};
  return {"Authorization: Bearer " + endpoint_.key};
}

std::string Protocol::model_url() const { return endpoint_.url + "/models/" + endpoint_.name; }

int64_t Protocol::learn(const wire::Value& /*description*/) { return 0; }

std::string text_or_filler(const Message& message) {
  if (!trim(message.text).empty()) return message.text;
  if (!message.calls.empty() || !message.results.empty()) return {};
  return kEmptyReplyText;
}

// One long thought or one tuning sweep outlasts the five-minute cache, and a miss rewrites the
// whole history.
wire::Value claude_cache_control() { return {{"type", "ephemeral"}, {"ttl", "1h"}}; }

std::unique_ptr<Protocol> make_protocol(Endpoint endpoint) {
  if (endpoint.provider == "openai") return openai_responses(std::move(endpoint));
  if (endpoint.provider == "anthropic") return anthropic_messages(std::move(endpoint));
  if (endpoint.provider == "gemini") return gemini_content(std::move(endpoint));
  return chat_completions(std::move(endpoint));
}

}  // namespace hawkeye
