// What each provider sends but refuses to take back, and how servers bend the protocols.

#include <gtest/gtest.h>

#include "samples.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace hawkeye::samples {
namespace {

TEST(Chat, CallsWithoutIndexOrIdStayApart) {
  const std::string piece =
      R"({"choices":[{"delta":{"tool_calls":[{"function":{"name":"read","arguments":{"n":1}}}]}}]})";
  const auto calls = read_events("local", {piece, piece, "[DONE]"}).reply.message.calls;
  ASSERT_EQ(calls.size(), 2U);
  EXPECT_NE(calls[0].id, calls[1].id);
  EXPECT_EQ(calls[1].arguments, R"({"n":1})");
}

TEST(Chat, CutOffArgumentsReachTheCallerButNotTheServer) {
  const Reply reply =
      read_events(
          "local",
          {R"({"choices":[{"delta":{"tool_calls":[{"id":"c","function":{"name":"f","arguments":"{\"cut"}}]},"finish_reason":"length"}]})"})
          .reply;
  EXPECT_EQ(reply.outcome, Outcome::kTruncated);
  EXPECT_EQ(reply.message.calls.at(0).arguments, "{\"cut");
  EXPECT_EQ(Json::parse(reply.message.native)["tool_calls"][0]["function"]["arguments"], "{}");
}

TEST(Chat, AServerMayIgnoreStream) {
  const auto [failure, reply] =
      read("local", {"{\n \"choices\": [{\"message\":\n\n {\"content\": \"hi\"}}]\n}"});
  EXPECT_FALSE(failure);
  EXPECT_EQ(reply.message.text, "hi");
}

TEST(Chat, ReasoningThatOnlyTheTotalCountsIsOutput) {
  const std::string last =
      R"({"choices":[{"delta":{},"finish_reason":"stop"}],"usage":{"prompt_tokens":9,"completion_tokens":1,"total_tokens":50}})";
  EXPECT_EQ(read_events("local", {last}).reply.usage.output, 41);
}

TEST(Chat, AGatewaysReasoningGoesBackWhole) {
  const Reply reply =
      read_events(
          "local",
          {R"({"choices":[{"delta":{"reasoning_details":[{"type":"reasoning.text","text":"a"}]}}]})",
           R"({"choices":[{"delta":{"reasoning_details":[{"type":"reasoning.text","text":"b","signature":"S"}]}}]})",
           "[DONE]"})
          .reply;
  EXPECT_EQ(Json::parse(reply.message.native)["reasoning_details"],
            Json::parse(R"([{"type":"reasoning.text","text":"ab","signature":"S"}])"));
}

TEST(Chat, ContentMayBeAListOfParts) {
  const Reply reply =
      read_events(
          "local",
          {R"({"choices":[{"delta":{"content":[{"type":"thinking","thinking":[{"type":"text","text":"hm"}]}]}}]})",
           R"({"choices":[{"delta":{"content":[{"type":"text","text":"a"},{"type":"text","text":"b"}]}}]})",
           R"({"choices":[{"delta":{"content":"c"}}]})", "[DONE]"})
          .reply;
  EXPECT_EQ(reply.message.text, "abc");
  EXPECT_EQ(reply.message.reasoning, "hm");
  EXPECT_EQ(
      Json::parse(reply.message.native)["content"],
      Json::parse(
          R"([{"type":"thinking","thinking":[{"type":"text","text":"hm"}]},{"type":"text","text":"abc"}])"));
}

TEST(AnyProvider, ABrokenCharacterCostsOnlyItself) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"\xC3", "\uFFFD"},
      {R"(\ud83d)", "\uFFFD"},
      {R"(\udE00\ud83d\ude00\\ud83d)", "\uFFFD\U0001F600\\ud83d"}};
  for (const auto& provider : kProviders) {
    for (const auto& [sent, kept] : cases) {
      const auto [failure, reply] =
          read(provider, {replace_all(stream_of(events(provider)), "é", sent)});
      EXPECT_FALSE(failure) << provider;
      EXPECT_EQ(reply.message.text, "n" + kept + " ✓") << provider;
    }
  }
}

TEST(Messages, TheEffortIsCheckedAgainstTheModelsDescription) {
  const auto thinking_for = [](const char* effort, const char* capabilities) {
    const auto protocol = make_protocol({.provider = "anthropic", .effort = effort});
    protocol->learn({{"capabilities", wire::Value::parse(capabilities)}});
    return wire::text(protocol->request({"", {}})["thinking"], "type");
  };
  EXPECT_EQ(thinking_for("none", "{}"), "disabled");
  EXPECT_EQ(
      thinking_for(
          "none",
          R"({"thinking":{"types":{"disabled":{"supported":false},"between_tools":{"supported":true}}}})"),
      "between_tools");
  EXPECT_THROW(thinking_for("none", R"({"thinking":{"types":{"disabled":{"supported":false}}}})"),
               Error);
  EXPECT_THROW(thinking_for("max", R"({"effort":{"max":{"supported":false}}})"), Error);
  EXPECT_EQ(thinking_for("low", R"({"effort":{"max":{"supported":false}}})"), "adaptive");
}

TEST(Responses, ReasoningThatNothingFollowsIsLeftOut) {
  const Reply reply =
      read_events(
          "openai",
          {events("openai")[0],
           R"({"type":"response.incomplete","response":{"incomplete_details":{"reason":"max_output_tokens"}}})"})
          .reply;
  EXPECT_EQ(reply.outcome, Outcome::kTruncated);
  EXPECT_EQ(reply.message.native, "");
}

TEST(Responses, ACallWithoutItsClosingEventIsKept) {
  const Reply reply =
      read_events(
          "openai",
          {R"({"type":"response.output_item.added","item":{"type":"function_call","call_id":"c","name":"f"}})",
           R"({"type":"response.function_call_arguments.delta","delta":"{\"cut"})",
           R"({"type":"response.incomplete","response":{"status":"incomplete"}})"})
          .reply;
  EXPECT_EQ(reply.message.calls.at(0).arguments, "{\"cut");
}

TEST(Responses, AFailedResponseCanBeAnOverflow) {
  const auto failure =
      read_events(
          "openai",
          {R"({"type":"response.failed","response":{"error":{"code":"context_length_exceeded"}}})"})
          .failure;
  EXPECT_EQ(failure.value().kind, RequestFailure::Kind::kOverflow);
}

TEST(Messages, ThinkingCutOffBeforeItsSignatureIsLeftOut) {
  auto cut = events("anthropic");
  cut.resize(3);
  cut.emplace_back(R"({"type":"message_delta","delta":{"stop_reason":"max_tokens"}})");
  const Reply reply = read_events("anthropic", cut).reply;
  EXPECT_EQ(reply.outcome, Outcome::kTruncated);
  EXPECT_EQ(Json::parse(reply.message.native)["content"],
            Json::array({{{"type", "text"}, {"text", kEmptyReplyText}}}));
}

TEST(Messages, EmptySignedThinkingGoesBackAndBlankTextDoesNot) {
  auto sparse = events("anthropic");
  sparse.erase(sparse.begin() + 5);
  sparse.erase(sparse.begin() + 2);
  const Json content =
      Json::parse(read_events("anthropic", sparse).reply.message.native)["content"];
  ASSERT_EQ(content.size(), 2U);
  EXPECT_EQ(content[0], Json::parse(R"({"type":"thinking","thinking":"","signature":"SIG"})"));
}

TEST(Gemini, AMalformedCallHasNoMessage) {
  const Reply reply =
      read_events(
          "gemini",
          {R"({"candidates":[{"finishReason":"MALFORMED_FUNCTION_CALL"}],"usageMetadata":{"promptTokenCount":9}})"})
          .reply;
  EXPECT_EQ(reply.outcome, Outcome::kMalformed);
  EXPECT_FALSE(reply.has_message());
  EXPECT_EQ(reply.usage.input, 9);
}

TEST(Gemini, AnInventedIdIsNotSentToTheServer) {
  const ToolCall call = read_events("gemini", events("gemini")).reply.message.calls.at(0);
  const auto protocol = make_protocol({.provider = "gemini"});
  const auto sent = [&](const std::string& id) {
    return contains(wire::dump(protocol->encode({.results = {{id, "edit", "ok"}}})), "\"id\"");
  };
  EXPECT_FALSE(sent(call.id));
  EXPECT_TRUE(sent("their-id"));
}

}  // namespace
}  // namespace hawkeye::samples
