#include "model/conversation.hpp"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

namespace hawkeye {
namespace {

constexpr std::array<std::string_view, 7> kOutcomeNames = {
    "complete", "truncated", "refused", "malformed", "context_overflow", "cancelled", "rejected"};

}  // namespace

HAWKEYE_DEFINE_JSON(ToolSpec, name, description, parameters)
HAWKEYE_DEFINE_JSON(ToolCall, id, name, arguments)
HAWKEYE_DEFINE_JSON(ToolResult, call_id, name, text, error)
HAWKEYE_DEFINE_JSON(Message, role, text, results, calls, reasoning, author, native)
HAWKEYE_DEFINE_JSON(Prices, input, output, cache_read, cache_write)
HAWKEYE_DEFINE_JSON(Usage, input, cache_read, cache_write, output, reasoning, estimated)
HAWKEYE_DEFINE_JSON(Reply, outcome, detail, message, usage, wasted, seconds)

void to_json(Json& json, const Role& value) { json = value == Role::kUser ? "user" : "assistant"; }

void from_json(const Json& json, Role& value) {
  value = json == "assistant" ? Role::kAssistant : Role::kUser;
}

void to_json(Json& json, const Outcome& value) {
  json = kOutcomeNames.at(static_cast<size_t>(value));
}

void from_json(const Json& json, Outcome& value) {
  const auto* found = std::ranges::find(kOutcomeNames, json.get<std::string>());
  value = found == kOutcomeNames.end() ? Outcome::kMalformed
                                       : static_cast<Outcome>(found - kOutcomeNames.begin());
}

Conversation::Conversation(std::string system, std::vector<ToolSpec> tools)
    : system_(std::move(system)), tools_(std::move(tools)) {}

void Conversation::add(Message message) { messages_.push_back(std::move(message)); }

double Usage::cost(const Prices& prices) const {
  const int64_t fresh = std::max<int64_t>(0, input - cache_read - cache_write);
  return (fresh * prices.input + cache_read * prices.cache_read.value_or(prices.input) +
          cache_write * prices.cache_write.value_or(2 * prices.input) + output * prices.output) /
         1e6;
}

Usage& Usage::operator+=(const Usage& other) {
  input += other.input;
  cache_read += other.cache_read;
  cache_write += other.cache_write;
  output += other.output;
  reasoning += other.reasoning;
  estimated = estimated || other.estimated;
  return *this;
}

bool Reply::has_message() const {
  return outcome == Outcome::kComplete || outcome == Outcome::kTruncated ||
         outcome == Outcome::kRefused;
}

}  // namespace hawkeye
