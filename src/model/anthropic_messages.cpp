// Anthropic's Messages API.

#include <algorithm>
#include <atomic>
#include <cctype>
#include <map>

#include "model/protocol.hpp"
#include "model/refusal.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace hawkeye {
namespace {

using wire::Value;

/// The API demands a limit. This one is for a server that does not tell the model's own.
constexpr int64_t kFallbackOutputTokens = 32000;

Value text_block(const std::string& text) { return {{"type", "text"}, {"text", text}}; }

/// Other providers' ids can hold characters that this one refuses.
std::string tool_use_id(std::string id) {
  std::ranges::replace_if(id, [](unsigned char c) { return !std::isalnum(c) && c != '-'; }, '_');
  return id;
}

Value tool_use_block(const ToolCall& call, Value sent = Value::object()) {
  sent["type"] = "tool_use";
  sent["id"] = tool_use_id(call.id);
  sent["name"] = call.name;
  sent["input"] = wire::arguments(call.arguments).value_or(Value::object());
  return sent;
}

/// Nothing where the model's description does not say.
std::optional<bool> is_supported(const Value& capabilities, const char* name) {
  const Value& supported = wire::field(wire::field(capabilities, name), "supported");
  return supported.is_boolean() ? std::optional(supported.get<bool>()) : std::nullopt;
}

class MessagesDecoder : public Decoder {
 public:
  void read(const Value& event) override {
    const std::string type = wire::text(event, "type");
    if (type == "message_start") {
      read_usage(wire::field(event, "message"));
    } else if (type == "content_block_start") {
      start_block(wire::count(event, "index"), wire::field(event, "content_block"));
    } else if (type == "content_block_delta") {
      read_delta(wire::count(event, "index"), wire::field(event, "delta"));
    } else if (type == "message_delta") {
      read_usage(event);
      read_stop(wire::field(event, "delta"));
    } else if (type == "message_stop") {
      if (!stopped()) stop(Outcome::kComplete);
      close();
    } else if (type == "message") {
      if (wire::field(event, "content").is_string()) {
        start_block(0, text_block(wire::text(event, "content")));
      }
      for (const auto& block : wire::list(event, "content")) {
        start_block(static_cast<int64_t>(blocks_.size()), block);
      }
      read_usage(event);
      read_stop(event);
    } else if (type == "error" || !wire::field(event, "error").is_null()) {
      fail(event);
    }
  }

 private:
  struct Block {
    Value sent;
    std::string arguments;
  };

  /// The counts are running totals, and `input_tokens` leaves out the cached ones.
  void read_usage(const Value& holder) {
    const Value& counts = wire::field(holder, "usage");
    const auto raise = [](int64_t& total, const Value& from, const char* name) {
      total = std::max(total, wire::count(from, name));
    };
    raise(fresh_input_, counts, "input_tokens");
    raise(usage().cache_read, counts, "cache_read_input_tokens");
    raise(usage().cache_write, counts, "cache_creation_input_tokens");
    raise(usage().output, counts, "output_tokens");
    raise(usage().reasoning, wire::field(counts, "output_tokens_details"), "thinking_tokens");
    usage().input = fresh_input_ + usage().cache_read + usage().cache_write;
  }

  void start_block(int64_t index, const Value& block) {
    if (!block.is_object()) return;
    blocks_[index] = {.sent = block};
    grow(wire::dump(block).size(),
         contains(wire::text(block, "type"), "thinking") ? "thinking" : "writing");
  }

  void read_delta(int64_t index, const Value& delta) {
    const auto found = blocks_.find(index);
    if (found == blocks_.end()) return;
    const std::string arguments = wire::text(delta, "partial_json");
    found->second.arguments += arguments;
    grow(arguments.size(), "calling a tool");
    for (const char* name : {"text", "thinking", "signature"}) {
      const std::string more = wire::text(delta, name);
      if (!more.empty()) wire::append(found->second.sent, name, more);
      grow(more.size(), std::string_view(name) == "text" ? "writing" : "thinking");
    }
  }

  void read_stop(const Value& holder) {
    const std::string reason = wire::text(holder, "stop_reason");
    if (reason == "max_tokens") {
      stop(Outcome::kTruncated, reason);
    } else if (reason == "model_context_window_exceeded") {
      stop(Outcome::kContextOverflow, reason);
    } else if (reason == "schema_enforcement_failed") {
      stop(Outcome::kMalformed, reason);
    } else if (reason == "refusal") {
      const Value& details = wire::field(holder, "stop_details");
      stop(Outcome::kRefused,
           refusal_detail({wire::text(details, "category")}, wire::text(details, "explanation")));
    } else if (!reason.empty()) {
      stop(Outcome::kComplete);
    }
  }

  /// False for what the API sends but refuses to take back: blank text, and thinking that was cut
  /// off before its signature.
  bool assemble_block(Block& block) {
    const std::string type = wire::text(block.sent, "type");
    if (type == "text") {
      message().text += wire::text(block.sent, "text");
      return !trim(wire::text(block.sent, "text")).empty();
    }
    if (type == "thinking") {
      message().reasoning += wire::text(block.sent, "thinking");
      return !wire::text(block.sent, "signature").empty() ||
             (stopped() && outcome() == Outcome::kComplete);
    }
    if (type == "tool_use") {
      const Value& input = wire::field(block.sent, "input");
      if (block.arguments.empty() && !input.is_null()) block.arguments = wire::dump(input);
      block.sent = tool_use_block(
          add_call(wire::text(block.sent, "id"), wire::text(block.sent, "name"), block.arguments),
          block.sent);
    }
    return true;
  }

  void assemble() override {
    Value content = Value::array();
    for (auto& [index, block] : blocks_) {
      if (assemble_block(block)) content.push_back(std::move(block.sent));
    }
    // A message may neither be empty nor end in thinking.
    if (content.empty() || contains(wire::text(content.back(), "type"), "thinking")) {
      content.push_back(text_block(kEmptyReplyText));
    }
    message().native = wire::dump({{"role", "assistant"}, {"content", std::move(content)}});
  }

  std::map<int64_t, Block> blocks_;
  int64_t fresh_input_ = 0;
};

class AnthropicMessages : public Protocol {
 public:
  explicit AnthropicMessages(Endpoint given)
      : Protocol(std::move(given)), adaptive_thinking_(!endpoint().effort.empty()) {}

  std::vector<std::string> headers() const override {
    std::vector<std::string> all =
        endpoint().key_variable == "ANTHROPIC_API_KEY" && !endpoint().key.empty()
            ? std::vector{"x-api-key: " + endpoint().key}
            : Protocol::headers();
    all.emplace_back("anthropic-version: 2023-06-01");
    return all;
  }

  int64_t learn(const Value& description) override {
    learn_thinking(wire::field(description, "capabilities"));
    const int64_t window = wire::count(description, "max_input_tokens");
    if (const int64_t most = wire::count(description, "max_tokens"); most > 0) {
      // Older models count the limit against the window before they start.
      output_tokens_ = window > 0 ? std::min(most, window / 4) : most;
    }
    return window;
  }

  std::string reply_url() const override {
    return on_vertex() ? model_url() + ":streamRawPredict" : endpoint().url + "/messages";
  }

  Value request(const Conversation& conversation) const override {
    Value body = {{"model", endpoint().name},
                  {"stream", true},
                  {"max_tokens", endpoint().max_output_tokens.value_or(output_tokens_)}};
    if (on_vertex()) {
      body.erase("model");
      body["anthropic_version"] = "vertex-2023-10-16";
    }
    if (cache_history_) body["cache_control"] = claude_cache_control();
    if (endpoint().effort == "none") {
      body["thinking"] = {{"type", thinking_off_}};
    } else {
      if (adaptive_thinking_) body["thinking"] = {{"type", "adaptive"}};
      if (!endpoint().effort.empty()) body["output_config"] = {{"effort", endpoint().effort}};
    }
    if (!conversation.system().empty()) {
      // The next conversation of a run starts with the same tools and system prompt.
      body["system"] = Value::array({text_block(conversation.system())});
      body["system"][0]["cache_control"] = claude_cache_control();
    }
    for (const auto& tool : conversation.tools()) {
      body["tools"].push_back({{"name", tool.name},
                               {"description", tool.description},
                               {"input_schema", Value(tool.parameters)}});
    }
    body["messages"] = Value::array();
    return body;
  }

  Value encode(const Message& message) const override {
    Value content = Value::array();
    for (const auto& result : message.results) {
      content.push_back({{"type", "tool_result"},
                         {"tool_use_id", tool_use_id(result.call_id)},
                         {"content", result.text.empty() ? "(empty)" : result.text},
                         {"is_error", result.error}});
    }
    if (const std::string text = text_or_filler(message); !text.empty()) {
      content.push_back(text_block(text));
    }
    for (const auto& call : message.calls) content.push_back(tool_use_block(call));
    return Value::array({{{"role", message.role == Role::kUser ? "user" : "assistant"},
                          {"content", std::move(content)}}});
  }

  std::unique_ptr<Decoder> decoder() const override { return std::make_unique<MessagesDecoder>(); }

  void adapt(const RequestFailure& rejection) override {
    if (contains(rejection.message, "cache_control")) cache_history_ = false;
  }

 private:
  bool on_vertex() const { return endpoint().url.ends_with("/publishers/anthropic"); }

  void learn_thinking(const Value& capabilities) {
    const Value& types = wire::field(wire::field(capabilities, "thinking"), "types");
    adaptive_thinking_ = is_supported(types, "adaptive").value_or(adaptive_thinking_);
    const std::string& effort = endpoint().effort;
    if (effort == "none" && is_supported(types, "disabled") == false) {
      if (is_supported(types, "between_tools") != true) {
        throw bad_input("{} cannot turn its thinking off. Use --effort low.", endpoint().name);
      }
      thinking_off_ = "between_tools";
    }
    if (is_supported(wire::field(capabilities, "effort"), effort.c_str()) == false) {
      throw bad_input("{} has no effort '{}'. Choose another, or leave --effort out.",
                      endpoint().name, effort);
    }
  }

  bool adaptive_thinking_;
  const char* thinking_off_ = "disabled";
  std::atomic<bool> cache_history_ = true;
  int64_t output_tokens_ = kFallbackOutputTokens;
};

}  // namespace

std::unique_ptr<Protocol> anthropic_messages(Endpoint endpoint) {
  return std::make_unique<AnthropicMessages>(std::move(endpoint));
}

}  // namespace hawkeye
