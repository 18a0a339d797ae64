// Google's Gemini API. It caches a repeated prefix without being asked.

#include <algorithm>
#include <cctype>

#include "model/protocol.hpp"
#include "model/refusal.hpp"
#include "support/text.hpp"

namespace hawkeye {
namespace {

using wire::Value;

/// Google's documented stand-in for the signature of a call that another model made.
constexpr const char* kForeignSignature = "skip_thought_signature_validator";

bool is_thought(const Value& part) { return wire::field(part, "thought") == true; }

bool is_plain_text(const Value& part) {
  return wire::field(part, "text").is_string() && part.size() == (is_thought(part) ? 2U : 1U);
}

Value text_parts(const std::string& text) { return Value::array({{{"text", text}}}); }

/// `rated` is a candidate, or the feedback on a prompt.
std::string block_detail(const std::string& reason, const Value& rated, const char* explanation) {
  std::vector<std::string> categories = {reason};
  for (const auto& rating : wire::list(rated, "safetyRatings")) {
    if (wire::field(rating, "blocked") == true)
      categories.push_back(wire::text(rating, "category"));
  }
  return refusal_detail(std::move(categories), wire::text(rated, explanation));
}

class GeminiDecoder : public Decoder {
 public:
  void read(const Value& event) override {
    if (!wire::field(event, "error").is_null()) {
      fail(event);
      return;
    }
    if (const Value& counts = wire::field(event, "usageMetadata"); counts.is_object()) {
      const int64_t thoughts = wire::count(counts, "thoughtsTokenCount");
      usage() = {.input = wire::count(counts, "promptTokenCount"),
                 .cache_read = wire::count(counts, "cachedContentTokenCount"),
                 .output = wire::count(counts, "candidatesTokenCount") + thoughts,
                 .reasoning = thoughts};
    }
    const Value& feedback = wire::field(event, "promptFeedback");
    if (const std::string reason = wire::text(feedback, "blockReason"); !reason.empty()) {
      stop(Outcome::kRefused, block_detail(reason, feedback, "blockReasonMessage"));
    }
    const Value& candidates = wire::list(event, "candidates");
    if (candidates.empty()) return;
    for (const auto& part : wire::list(wire::field(candidates.front(), "content"), "parts")) {
      if (part.is_object()) add_part(part);
    }
    read_finish(candidates.front());
  }

  std::optional<Continuation> continuation() const override {
    if (!paused_ || continuation_token_.empty() || refused()) return std::nullopt;
    GeminiDecoder next = *this;
    next.reopen();
    next.paused_ = false;
    next.continuation_token_.clear();
    return Continuation{{{"continuationToken", continuation_token_}},
                        [next] { return std::make_unique<GeminiDecoder>(next); }};
  }

 private:
  /// A part with a signature stays as it came. Runs of plain text are joined.
  void add_part(const Value& part) {
    const char* activity = is_thought(part) ? "thinking" : "writing";
    if (!is_plain_text(part)) {
      parts_.push_back(part);
      grow(wire::dump(part).size(), activity);
      return;
    }
    const std::string text = wire::text(part, "text");
    if (text.empty()) return;
    grow(text.size(), activity);
    if (!parts_.empty() && is_plain_text(parts_.back()) &&
        is_thought(parts_.back()) == is_thought(part)) {
      wire::append(parts_.back(), "text", text);
    } else {
      parts_.push_back(part);
    }
  }

  void read_finish(const Value& candidate) {
    if (std::string token = wire::text(candidate, "continuationToken"); !token.empty()) {
      continuation_token_ = std::move(token);
    }
    const std::string reason = wire::text(candidate, "finishReason");
    if (reason.empty() || reason == "FINISH_REASON_UNSPECIFIED") return;
    const std::string why = clip(wire::text(candidate, "finishMessage"), 400);
    const std::string detail = why.empty() ? reason : reason + ": " + why;
    paused_ = reason == "CONTINUATION";
    if (reason == "STOP") {
      stop(Outcome::kComplete);
    } else if (reason == "MAX_TOKENS" || paused_ || reason == "OTHER") {
      stop(Outcome::kTruncated, detail);
    } else if (reason.starts_with("MALFORMED") || contains(reason, "TOOL_CALL")) {
      stop(Outcome::kMalformed, detail);
    } else if (reason == "MISSING_THOUGHT_SIGNATURE") {
      fail({{"code", 400}, {"message", detail}});
    } else {
      stop(Outcome::kRefused, block_detail(reason, candidate, "finishMessage"));
    }
  }

  void assemble() override {
    for (const auto& part : parts_) {
      (is_thought(part) ? message().reasoning : message().text) += wire::text(part, "text");
      if (const Value& call = wire::field(part, "functionCall"); call.is_object()) {
        const Value& arguments = wire::field(call, "args");
        add_call(wire::text(call, "id"), wire::text(call, "name"),
                 arguments.is_null() ? "" : wire::dump(arguments));
      }
    }
    if (message().text.empty() && message().calls.empty()) {
      parts_.push_back({{"text", kEmptyReplyText}});
    }
    message().native = wire::dump({{"role", "model"}, {"parts", std::move(parts_)}});
  }

  Value parts_ = Value::array();
  std::string continuation_token_;
  bool paused_ = false;
};

class GeminiContent : public Protocol {
 public:
  using Protocol::Protocol;

  std::vector<std::string> headers() const override {
    if (endpoint().key.empty()) return {};
    return {"x-goog-api-key: " + endpoint().key};
  }

  std::string model_url() const override {
    const std::string& name = endpoint().name;
    return endpoint().url + (contains(name, "/") ? "/" : "/models/") + name;
  }

  int64_t learn(const Value& description) override {
    thinks_ = wire::field(description, "thinking") == true;
    return wire::count(description, "inputTokenLimit");
  }

  std::string reply_url() const override { return model_url() + ":streamGenerateContent?alt=sse"; }

  Value request(const Conversation& conversation) const override {
    Value body = Value::object();
    if (const auto limit = endpoint().max_output_tokens) {
      body["generationConfig"]["maxOutputTokens"] = *limit;
    }
    if (Value thinking = thinking_config(); !thinking.empty()) {
      body["generationConfig"]["thinkingConfig"] = std::move(thinking);
    }
    if (!conversation.system().empty()) {
      body["systemInstruction"]["parts"] = text_parts(conversation.system());
    }
    for (const auto& tool : conversation.tools()) {
      // Unlike `parameters`, this field takes all of JSON Schema, and an object with no properties.
      body["tools"][0]["functionDeclarations"].push_back(
          {{"name", tool.name},
           {"description", tool.description},
           {"parametersJsonSchema", Value(tool.parameters)}});
    }
    body["contents"] = Value::array();
    return body;
  }

  Value encode(const Message& message) const override {
    const std::string text = text_or_filler(message);
    Value contents = Value::array();
    if (!message.results.empty()) {
      Value parts = Value::array();
      for (const auto& result : message.results) {
        Value response = naming(result.call_id, result.name);
        response["response"][result.error ? "error" : "output"] = result.text;
        parts.push_back({{"functionResponse", std::move(response)}});
      }
      contents.push_back({{"role", "user"}, {"parts", std::move(parts)}});
    }
    Value parts = text.empty() ? Value::array() : text_parts(text);
    for (const auto& call : message.calls) {
      Value made = naming(call.id, call.name);
      made["args"] = wire::arguments(call.arguments).value_or(Value::object());
      parts.push_back({{"functionCall", std::move(made)}, {"thoughtSignature", kForeignSignature}});
    }
    if (!parts.empty()) {
      contents.push_back(
          {{"role", message.role == Role::kUser ? "user" : "model"}, {"parts", std::move(parts)}});
    }
    return contents;
  }

  std::unique_ptr<Decoder> decoder() const override { return std::make_unique<GeminiDecoder>(); }

 private:
  static Value naming(const std::string& id, const std::string& name) {
    Value named = {{"name", name}};
    if (!is_invented_id(id)) named["id"] = id;
    return named;
  }

  Value thinking_config() const {
    if (endpoint().effort == "none") return {{"thinkingBudget", 0}};
    Value config = Value::object();
    // Summaries also keep the stream from falling silent during a long thought.
    if (thinks_) config["includeThoughts"] = true;
    if (std::string level = endpoint().effort; !level.empty()) {
      std::ranges::transform(level, level.begin(), [](unsigned char c) { return std::toupper(c); });
      config["thinkingLevel"] = level;
    }
    return config;
  }

  bool thinks_ = false;
};

}  // namespace

std::unique_ptr<Protocol> gemini_content(Endpoint endpoint) {
  return std::make_unique<GeminiContent>(std::move(endpoint));
}

}  // namespace hawkeye
