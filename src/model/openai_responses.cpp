// OpenAI's Responses API. Nothing is stored on the server: reasoning comes and goes encrypted.

#include <atomic>

#include "model/protocol.hpp"
#include "model/refusal.hpp"
#include "support/text.hpp"

namespace hawkeye {
namespace {

using wire::Value;

Value function_call_item(const ToolCall& call, Value sent = Value::object()) {
  sent["type"] = "function_call";
  sent["call_id"] = call.id;
  sent["name"] = call.name;
  sent["arguments"] = wire::arguments(call.arguments) ? call.arguments : "{}";
  return sent;
}

class ResponsesDecoder : public Decoder {
 public:
  void read(const Value& event) override {
    const std::string type = wire::text(event, "type");
    if (type == "response.output_item.added") {
      open_item_ = wire::field(event, "item");
      open_text_.clear();
      grow(kCallBytes, wire::text(open_item_, "type") == "reasoning" ? "thinking" : "writing");
    } else if (type == "response.output_text.delta") {
      read_delta(event, "writing");
    } else if (type == "response.function_call_arguments.delta") {
      read_delta(event, "calling a tool");
    } else if (type == "response.refusal.delta") {
      read_delta(event, "writing");
      stop(Outcome::kRefused, refusal_detail({}, open_text_));
    } else if (type.ends_with(".delta")) {
      read_delta(event, "thinking");
    } else if (type == "response.output_item.done") {
      add_item(wire::field(event, "item"));
    } else if (type == "response.completed" || type == "response.incomplete" ||
               type == "response.failed") {
      read_end(wire::field(event, "response"), type == "response.failed");
    } else if (wire::text(event, "object") == "response") {
      read_end(event, wire::text(event, "status") == "failed");
    } else if (type == "error" || !wire::field(event, "error").is_null()) {
      fail(event);
    }
  }

 private:
  void read_delta(const Value& event, const char* activity) {
    const std::string delta = wire::text(event, "delta");
    open_text_ += delta;
    grow(delta.size(), activity);
  }

  void add_item(const Value& item) {
    if (!item.is_object()) return;
    // Its deltas were counted already.
    const size_t bytes = wire::dump(item).size();
    grow(bytes - std::min(bytes, open_text_.size()), activity());
    items_.push_back(item);
    for (const auto& part : wire::list(item, "content")) {
      const std::string refusal = wire::text(part, "refusal");
      if (!refusal.empty()) stop(Outcome::kRefused, refusal_detail({}, refusal));
    }
    open_item_ = nullptr;
    open_text_.clear();
  }

  void read_end(const Value& response, bool failed) {
    const Value& counts = wire::field(response, "usage");
    const Value& prompt = wire::field(counts, "input_tokens_details");
    usage() = {
        .input = wire::count(counts, "input_tokens"),
        .cache_read = wire::count(prompt, "cached_tokens"),
        .cache_write = wire::count(prompt, "cache_write_tokens"),
        .output = wire::count(counts, "output_tokens"),
        .reasoning = wire::count(wire::field(counts, "output_tokens_details"), "reasoning_tokens")};
    if (failed) {
      fail(wire::field(response, "error").is_null() ? Value("the response failed") : response);
      return;
    }
    const Value& output = wire::list(response, "output");
    for (size_t index = items_.size(); index < output.size(); ++index) add_item(output[index]);
    const std::string reason = wire::text(wire::field(response, "incomplete_details"), "reason");
    if (reason == "content_filter" && !refused()) {
      stop(Outcome::kRefused, reason);
    } else if (!reason.empty() || wire::text(response, "status") == "incomplete") {
      stop(Outcome::kTruncated, reason);
    } else {
      stop(Outcome::kComplete);
    }
    close();
  }

  /// An item that was cut off has no closing event.
  void close_open_item() {
    const std::string type = wire::text(open_item_, "type");
    if (type == "function_call") {
      open_item_["arguments"] = open_text_;
      open_item_["status"] = "incomplete";
      items_.push_back(open_item_);
    } else if (type == "message") {
      open_item_["content"] = Value::array(
          {{{"type", "output_text"}, {"text", open_text_}, {"annotations", Value::array()}}});
      open_item_["status"] = "incomplete";
      items_.push_back(open_item_);
    }
  }

  void read_text(const Value& item) {
    message().text += wire::joined_text(item, "content");
    for (const auto& part : wire::list(item, "content")) {
      message().text += wire::text(part, "refusal");
    }
  }

  /// False for a bare id, which names nothing on a server that stores nothing.
  bool read_reasoning(const Value& item) {
    for (const char* name : {"summary", "content"}) {
      for (const auto& part : wire::list(item, name)) {
        message().reasoning += wire::text(part, "text");
      }
    }
    return !wire::text(item, "encrypted_content").empty() || !wire::list(item, "content").empty();
  }

  void assemble() override {
    close_open_item();
    Value sent = Value::array();
    for (auto& item : items_) {
      const std::string type = wire::text(item, "type");
      if (type == "function_call") {
        item = function_call_item(add_call(wire::text(item, "call_id"), wire::text(item, "name"),
                                           wire::text(item, "arguments")),
                                  item);
      } else if (type == "message") {
        read_text(item);
      } else if (type == "reasoning" && !read_reasoning(item)) {
        continue;
      }
      sent.push_back(std::move(item));
    }
    // The server refuses reasoning that nothing follows.
    while (!sent.empty() && wire::text(sent.back(), "type") == "reasoning") {
      sent.erase(sent.size() - 1);
    }
    message().native = wire::elements(sent);
  }

  std::vector<Value> items_;
  Value open_item_;
  std::string open_text_;
};

class OpenAiResponses : public Protocol {
 public:
  using Protocol::Protocol;

  std::string reply_url() const override { return endpoint().url + "/responses"; }

  Value request(const Conversation& conversation) const override {
    Value body = {{"model", endpoint().name},
                  {"stream", true},
                  {"store", false},
                  {"prompt_cache_key", sha256(conversation.system()).substr(0, 32)}};
    if (ask_for_reasoning_) body["include"] = Value::array({"reasoning.encrypted_content"});
    if (const auto limit = endpoint().max_output_tokens) body["max_output_tokens"] = *limit;
    if (!endpoint().effort.empty()) body["reasoning"] = {{"effort", endpoint().effort}};
    if (!conversation.system().empty()) body["instructions"] = conversation.system();
    for (const auto& tool : conversation.tools()) {
      // Strict mode would make every optional argument required.
      body["tools"].push_back({{"type", "function"},
                               {"name", tool.name},
                               {"description", tool.description},
                               {"parameters", Value(tool.parameters)},
                               {"strict", false}});
    }
    body["input"] = Value::array();
    return body;
  }

  Value encode(const Message& message) const override {
    Value items = Value::array();
    for (const auto& result : message.results) {
      items.push_back(
          {{"type", "function_call_output"}, {"call_id", result.call_id}, {"output", result.text}});
    }
    if (const std::string text = text_or_filler(message); !text.empty()) {
      items.push_back({{"type", "message"},
                       {"role", message.role == Role::kUser ? "user" : "assistant"},
                       {"content", text}});
    }
    for (const auto& call : message.calls) items.push_back(function_call_item(call));
    return items;
  }

  std::unique_ptr<Decoder> decoder() const override { return std::make_unique<ResponsesDecoder>(); }

  void adapt(const RequestFailure& rejection) override {
    if (contains(lower_case(rejection.message), "encrypted content is not supported")) {
      ask_for_reasoning_ = false;
    }
  }

 private:
  std::atomic<bool> ask_for_reasoning_ = true;
};

}  // namespace

std::unique_ptr<Protocol> openai_responses(Endpoint endpoint) {
  return std::make_unique<OpenAiResponses>(std::move(endpoint));
}

}  // namespace hawkeye
