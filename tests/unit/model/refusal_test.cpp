#include <gtest/gtest.h>

#include "samples.hpp"

namespace hawkeye::samples {
namespace {

struct RefusalCase {
  std::string provider, event, detail;
};

const std::vector<RefusalCase> kRefusals = {
    {"anthropic",
     R"({"type":"message_delta","delta":{"stop_reason":"refusal","stop_details":{"category":"frontier_llm","explanation":"Why."}}})",
     "frontier_llm: Why."},
    {"anthropic", R"({"type":"message_delta","delta":{"stop_reason":"refusal"}})",
     "no category given"},
    {"openai", R"({"type":"response.refusal.delta","delta":"Why."})", "no category given: Why."},
    {"openai",
     R"({"type":"response.output_item.done","item":{"type":"message","content":[{"refusal":"Why."}]}})",
     "no category given: Why."},
    {"local", R"({"choices":[{"delta":{"refusal":"Why."}}]})", "no category given: Why."},
    {"local",
     R"({"choices":[{"finish_reason":"content_filter","content_filter_results":{"hate":{"filtered":false},"violence":{"filtered":true}}}]})",
     "content_filter, violence"},
    {"local", R"({"choices":[{"finish_reason":"stop","native_finish_reason":"refusal"}]})",
     "no category given"},
    {"gemini", R"({"promptFeedback":{"blockReason":"BLOCKLIST","blockReasonMessage":"Why."}})",
     "BLOCKLIST: Why."},
    {"gemini",
     R"({"candidates":[{"finishReason":"SAFETY","safetyRatings":[{"category":"A"},{"category":"B","blocked":true}]}]})",
     "SAFETY, B"},
};

TEST(Refusal, NothingThatFollowsMakesItWorthRepeating) {
  for (const auto& [provider, event, detail] : kRefusals) {
    const std::vector<std::string> sample = events(provider);
    for (const std::string& next : {std::string(), std::string("{broken"), sample.back(),
                                    std::string(R"({"error":{"type":"overloaded_error"}})")}) {
      const auto [failure, reply] = read_events(provider, {event, next});
      EXPECT_FALSE(failure) << event << next;
      EXPECT_EQ(reply.outcome, Outcome::kRefused) << event << next;
      EXPECT_EQ(reply.detail, detail);
    }
  }
}

TEST(Refusal, IsOneWhateverItsStatusAndWhateverItQuotes) {
  const std::vector<std::tuple<int, std::string, std::string>> cases = {
      {403,
       R"({"code":403,"message":"Why.","metadata":{"reasons":["a"],"flagged_input":"context size"}})",
       "a: Why."},
      {403, R"({"message":"Why.","metadata":{"error_type":"refusal"}})", "refusal: Why."},
      {500, R"({"code":"cyber_policy","message":"Why."})", "cyber_policy: Why."},
      {0,
       R"({"code":"misalignment_policy_violation","message":"Why.","misalignment":{"error_type":"other","detailed_explanation":"More."}})",
       "misalignment_policy_violation, other: Why. More."},
      {400,
       R"({"code":"content_filter","message":"Why.","innererror":{"content_filter_result":{"jailbreak":{"filtered":true}}}})",
       "content_filter, jailbreak: Why."},
  };
  for (const auto& [status, error, detail] : cases) {
    const RequestFailure failure = classify_error(status, {{"error", wire::Value::parse(error)}});
    EXPECT_EQ(failure.kind, RequestFailure::Kind::kPolicy) << error;
    EXPECT_EQ(failure.message, detail);
  }
}

TEST(Refusal, AMissingSignatureIsNone) {
  const auto failure =
      read_events("gemini", {R"({"candidates":[{"finishReason":"MISSING_THOUGHT_SIGNATURE"}]})"})
          .failure;
  EXPECT_EQ(failure.value().kind, RequestFailure::Kind::kRejected);
}

}  // namespace
}  // namespace hawkeye::samples
