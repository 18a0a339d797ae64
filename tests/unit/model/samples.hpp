#pragma once

#include <string>
#include <vector>

#include "model/reply_reader.hpp"

namespace hawkeye::samples {

inline const std::vector<std::string> kProviders = {"local", "openai", "anthropic", "gemini"};

/// The same reply from each provider: the thought "hm" signed SIG, the text "né ✓", and one call of
/// edit with {"old":"a","new":"b"}; 100 tokens in, 60 of them cached, and 10 out.
inline std::vector<std::string> events(const std::string& provider) {
  if (provider == "local") {
    return {
        R"({"choices":[{"delta":{"content":null,"reasoning_content":"hm"}}]})",
        R"({"choices":[{"delta":{"content":"né"}}]})",
        R"({"choices":[{"delta":{"content":" ✓"}}]})",
        R"({"choices":[{"delta":{"tool_calls":[{"index":0,"id":"c1","extra_content":{"s":"SIG"},"function":{"name":"edit","arguments":"{\"old\":\"a\","}}]}}]})",
        R"({"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":"\"new\":\"b\"}"}}]}}]})",
        R"({"choices":[{"delta":{},"finish_reason":"stop"}]})",
        R"({"choices":[],"usage":{"prompt_tokens":100,"completion_tokens":10,"prompt_tokens_details":{"cached_tokens":60}}})",
        "[DONE]"};
  }
  if (provider == "openai") {
    return {
        R"({"type":"response.output_item.done","item":{"type":"reasoning","id":"r","summary":[{"text":"hm"}],"encrypted_content":"SIG"}})",
        R"({"type":"response.output_item.added","item":{"type":"message","id":"m"}})",
        R"({"type":"response.output_text.delta","delta":"né ✓"})",
        R"({"type":"response.output_item.done","item":{"type":"message","id":"m","content":[{"type":"output_text","text":"né ✓"}]}})",
        R"({"type":"response.output_item.done","item":{"type":"function_call","call_id":"c1","name":"edit","arguments":"{\"old\":\"a\",\"new\":\"b\"}"}})",
        R"({"type":"response.completed","response":{"usage":{"input_tokens":100,"output_tokens":10,"input_tokens_details":{"cached_tokens":60}}}})"};
  }
  if (provider == "anthropic") {
    return {
        R"({"type":"message_start","message":{"usage":{"input_tokens":30,"cache_creation_input_tokens":10,"cache_read_input_tokens":60,"output_tokens":1}}})",
        R"({"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":""}})",
        R"({"type":"content_block_delta","index":0,"delta":{"thinking":"hm"}})",
        R"({"type":"content_block_delta","index":0,"delta":{"signature":"SIG"}})",
        R"({"type":"content_block_start","index":1,"content_block":{"type":"text","text":""}})",
        R"({"type":"content_block_delta","index":1,"delta":{"text":"né ✓"}})",
        R"({"type":"content_block_start","index":2,"content_block":{"type":"tool_use","id":"c1","name":"edit","input":{}}})",
        R"({"type":"content_block_delta","index":2,"delta":{"partial_json":"{\"old\":\"a\","}})",
        R"({"type":"content_block_delta","index":2,"delta":{"partial_json":"\"new\":\"b\"}"}})",
        R"({"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":10}})",
        R"({"type":"message_stop"})"};
  }
  return {
      R"({"candidates":[{"content":{"parts":[{"text":"hm","thought":true},{"text":"né"}]}}]})",
      R"({"candidates":[{"content":{"parts":[{"text":" ✓"}]}}]})",
      R"({"candidates":[{"content":{"parts":[{"functionCall":{"name":"edit","args":{"old":"a","new":"b"}},"thoughtSignature":"SIG"}]},"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":100,"cachedContentTokenCount":60,"candidatesTokenCount":7,"thoughtsTokenCount":3}})"};
}

inline std::string stream_of(const std::vector<std::string>& events,
                             const std::string& eol = "\n") {
  std::string stream = ": comment" + eol + eol;
  for (const auto& event : events) stream += "event: e" + eol + "data: " + event + eol + eol;
  return stream;
}

struct Reading {
  std::optional<RequestFailure> failure;
  Reply reply;
};

inline Reading read(const std::string& provider, const std::vector<std::string>& pieces) {
  ReplyReader reader(make_protocol({.provider = provider})->decoder());
  for (const auto& piece : pieces) reader.feed(piece);
  auto failure = reader.finish();
  return {std::move(failure), reader.take(1)};
}

inline Reading read_events(const std::string& provider, const std::vector<std::string>& events) {
  return read(provider, {stream_of(events)});
}

}  // namespace hawkeye::samples
