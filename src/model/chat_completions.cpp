// Chat Completions, as llama.cpp, vLLM, SGLang, Ollama and gateways speak it.

#include <algorithm>
#include <atomic>
#include <ranges>

#include "model/protocol.hpp"
#include "model/refusal.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace hawkeye {
namespace {

using wire::Value;

Value chat_call(const ToolCall& call, Value sent = Value::object()) {
  sent["id"] = call.id;
  sent["type"] = "function";
  sent["function"] = {{"name", call.name},
                      {"arguments", wire::arguments(call.arguments) ? call.arguments : "{}"}};
  return sent;
}

class ChatDecoder : public Decoder {
 public:
  void read(const Value& event) override {
    if (!wire::field(event, "error").is_null() || wire::text(event, "object") == "error") {
      fail(event);
      return;
    }
    if (const Value& counts = wire::field(event, "usage"); counts.is_object()) read_usage(counts);
    const Value& choices = wire::list(event, "choices");
    if (choices.empty()) return;
    const Value& choice = choices.front();
    // A server that ignores `stream` sends the whole message.
    const bool whole = !wire::field(choice, "delta").is_object() && choice.contains("message");
    read_delta(wire::field(choice, whole ? "message" : "delta"));
    const std::string reason = wire::text(choice, "finish_reason");
    if (reason == "content_filter" || reason == "refusal" || !refusal_.empty() ||
        wire::text(choice, "native_finish_reason") == "refusal") {
      auto categories = fired_filters(wire::field(choice, "content_filter_results"));
      if (reason == "content_filter") categories.insert(categories.begin(), reason);
      stop(Outcome::kRefused, refusal_detail(std::move(categories), refusal_));
    } else if (reason == "error" || reason == "abort") {
      fail(choice.contains("error") ? choice : Value("the server gave up on the reply"));
    } else if (reason == "length") {
      stop(Outcome::kTruncated, reason);
    } else if (whole || !reason.empty()) {
      stop(Outcome::kComplete);
    }
  }

 private:
  struct PartialCall {
    int64_t index = 0;
    std::string id, name, arguments;
    Value others = Value::object();  ///< Gemini's signature travels in one.
  };

  void read_usage(const Value& counts) {
    const Value& prompt = wire::field(counts, "prompt_tokens_details");
    usage() = {.input = wire::count(counts, "prompt_tokens"),
               .cache_read = wire::count(prompt, "cached_tokens"),
               .cache_write = wire::count(prompt, "cache_write_tokens"),
               .output = wire::count(counts, "completion_tokens"),
               .reasoning = wire::count(wire::field(counts, "completion_tokens_details"),
                                        "reasoning_tokens")};
    // Some servers count the reasoning in the total alone.
    usage().output = std::max(usage().output, wire::count(counts, "total_tokens") - usage().input);
  }

  void read_delta(const Value& delta) {
    const std::string content = wire::joined_text(delta, "content");
    std::string refusal = wire::text(delta, "refusal");
    for (const auto& part : wire::list(delta, "content")) {
      const std::string thought = wire::joined_text(part, "thinking");
      thinking_parts_ += thought;
      grow(thought.size(), "thinking");
      refusal += wire::text(part, "refusal");
    }
    message().text += content;
    refusal_ += refusal;
    grow(content.size() + refusal.size(), "writing");
    for (const char* name : {"reasoning_content", "reasoning"}) {
      const std::string thought = wire::text(delta, name);
      if (!thought.empty()) wire::append(state_, name, thought);
      grow(thought.size(), "thinking");
    }
    for (const auto& detail : wire::list(delta, "reasoning_details")) read_detail(detail);
    if (const Value& extra = wire::field(delta, "extra_content"); extra.is_object()) {
      state_["extra_content"] = extra;
    }
    for (const auto& call : wire::list(delta, "tool_calls")) read_call(call);
  }

  /// Gateways stream a signed reasoning block in pieces, and want it back whole.
  void read_detail(const Value& piece) {
    if (!piece.is_object()) return;
    Value& details = state_["reasoning_details"];
    const char* body = piece.contains("summary") ? "summary" : "text";
    if (details.empty() || piece.contains("data") ||
        wire::text(details.back(), "type") != wire::text(piece, "type") ||
        wire::count(details.back(), "index") != wire::count(piece, "index")) {
      details.push_back(piece);
      grow(wire::dump(piece).size(), "thinking");
      return;
    }
    for (const char* name : {body, "signature"}) {
      const std::string more = wire::text(piece, name);
      if (!more.empty()) wire::append(details.back(), name, more);
      grow(more.size(), "thinking");
    }
  }

  /// Some servers leave out the index, or give every call the same one.
  PartialCall& call_for(const Value& piece, const std::string& name) {
    const int64_t index = wire::count(piece, "index");
    const std::string id = wire::text(piece, "id");
    auto latest_first = std::views::reverse(calls_);
    const auto found = std::ranges::find(latest_first, index, &PartialCall::index);
    const bool continues =
        found != latest_first.end() &&
        (name.empty() || found->name.empty() || (!id.empty() && id == found->id) ||
         (id.empty() && !wire::arguments(found->arguments)));
    if (continues) return *found;
    grow(kCallBytes, "calling a tool");
    return calls_.emplace_back(PartialCall{.index = index});
  }

  void read_call(const Value& piece) {
    if (!piece.is_object()) return;
    const Value& function = wire::field(piece, "function");
    const std::string name = wire::text(function, "name");
    PartialCall& call = call_for(piece, name);
    if (call.id.empty()) call.id = wire::text(piece, "id");
    if (call.name != name) call.name += name;
    const Value& given = wire::field(function, "arguments");
    const std::string more =
        given.is_object() ? wire::dump(given) : wire::text(function, "arguments");
    call.arguments += more;
    grow(name.size() + more.size(), "calling a tool");
    for (const auto& [key, value] : piece.items()) {
      if (key == "index" || key == "id" || key == "type" || key == "function") continue;
      if (!value.is_null()) call.others[key] = value;
    }
  }

  Value content_to_send() {
    std::string text = text_or_filler(message());
    if (thinking_parts_.empty()) return text;
    const auto text_part = [](const std::string& words) {
      return Value{{"type", "text"}, {"text", words}};
    };
    Value parts = Value::array(
        {{{"type", "thinking"}, {"thinking", Value::array({text_part(thinking_parts_)})}}});
    if (!text.empty()) parts.push_back(text_part(text));
    return parts;
  }

  void assemble() override {
    if (message().text.empty()) message().text = refusal_;
    message().reasoning = wire::text(state_, "reasoning_content");
    if (message().reasoning.empty()) message().reasoning = wire::text(state_, "reasoning");
    if (message().reasoning.empty()) message().reasoning = thinking_parts_;
    Value calls = Value::array();
    for (auto& call : calls_) {
      calls.push_back(chat_call(add_call(call.id, call.name, call.arguments), call.others));
    }
    Value sent = {{"role", "assistant"}, {"content", content_to_send()}};
    sent.update(state_);
    if (!calls.empty()) sent["tool_calls"] = std::move(calls);
    message().native = wire::dump(sent);
  }

  Value state_ = Value::object();
  std::vector<PartialCall> calls_;
  std::string refusal_;
  std::string thinking_parts_;  ///< Mistral's reasoning, which is a part of the content.
};

class ChatCompletions : public Protocol {
 public:
  using Protocol::Protocol;

  std::string model_url() const override { return endpoint().url + "/models"; }

  int64_t learn(const Value& description) override {
    const Value& models = wire::list(description, "data");
    for (const auto& model : models) {
      if (models.size() > 1 && wire::text(model, "id") != endpoint().name) continue;
      return std::max({wire::count(model, "max_model_len"), wire::count(model, "context_length"),
                       wire::count(wire::field(model, "meta"), "n_ctx")});
    }
    return 0;
  }

  std::string reply_url() const override { return endpoint().url + "/chat/completions"; }

  Value request(const Conversation& conversation) const override {
    Value body = {{"model", endpoint().name}, {"stream", true}};
    if (ask_for_usage_) body["stream_options"] = {{"include_usage", true}};
    if (const auto limit = endpoint().max_output_tokens) {
      body[old_limit_name_ ? "max_tokens" : "max_completion_tokens"] = *limit;
    }
    if (ask_for_caching_) body["cache_control"] = claude_cache_control();
    if (!endpoint().effort.empty()) body["reasoning_effort"] = endpoint().effort;
    for (const auto& tool : conversation.tools()) {
      if (!offer_tools_) break;
      body["tools"].push_back({{"type", "function"},
                               {"function",
                                {{"name", tool.name},
                                 {"description", tool.description},
                                 {"parameters", Value(tool.parameters)}}}});
    }
    body["messages"] = Value::array();
    if (!conversation.system().empty()) {
      body["messages"].push_back({{"role", "system"}, {"content", conversation.system()}});
    }
    return body;
  }

  Value encode(const Message& message) const override {
    Value items = Value::array();
    for (const auto& result : message.results) {
      items.push_back(
          {{"role", "tool"}, {"tool_call_id", result.call_id}, {"content", result.text}});
    }
    const std::string text = text_or_filler(message);
    if (message.role == Role::kAssistant) {
      items.push_back({{"role", "assistant"}, {"content", text}});
      for (const auto& call : message.calls) items.back()["tool_calls"].push_back(chat_call(call));
      supply_reasoning(items.back());
    } else if (!text.empty()) {
      items.push_back({{"role", "user"}, {"content", text}});
    }
    return items;
  }

  std::string echo(const std::string& native) const override {
    auto message = needs_reasoning_ ? wire::parse(native) : std::nullopt;
    if (!message) return native;
    supply_reasoning(*message);
    return wire::dump(*message);
  }

  std::unique_ptr<Decoder> decoder() const override { return std::make_unique<ChatDecoder>(); }

  void adapt(const RequestFailure& rejection) override {
    if (contains(rejection.message, "stream_options")) ask_for_usage_ = false;
    if (contains(rejection.message, "cache_control")) ask_for_caching_ = false;
    if (contains(rejection.message, "reasoning_content")) needs_reasoning_ = true;
    if (contains(rejection.message, "max_completion_tokens")) old_limit_name_ = false;
    if (contains(rejection.message, "does not support tools") && offer_tools_.exchange(false)) {
      log::warning(endpoint().name + " has no tool use, so it can only answer with code blocks.");
    }
  }

 private:
  /// DeepSeek wants the field in every assistant message, also where there was no thought.
  void supply_reasoning(Value& message) const {
    if (needs_reasoning_ && message.is_object()) message.emplace("reasoning_content", " ");
  }

  std::atomic<bool> ask_for_usage_ = true;
  /// OpenRouter's names for Claude.
  std::atomic<bool> ask_for_caching_ = contains(endpoint().name, "anthropic/");
  std::atomic<bool> needs_reasoning_ = false;
  std::atomic<bool> old_limit_name_ = true;  ///< The only one that Ollama knows.
  std::atomic<bool> offer_tools_ = true;
};

}  // namespace

std::unique_ptr<Protocol> chat_completions(Endpoint endpoint) {
  return std::make_unique<ChatCompletions>(std::move(endpoint));
}

}  // namespace hawkeye
