#include "model/failure.hpp"

#include <gtest/gtest.h>

#include <array>
#include <ctime>

#include "model/backoff.hpp"
#include "model/conversation.hpp"

namespace hawkeye {
namespace {

TEST(RequestFailure, TheWordsDecideBeforeTheStatus) {
  using enum RequestFailure::Kind;
  const std::vector<std::tuple<int, std::string, RequestFailure::Kind>> cases = {
      {408, "", kPassing},
      {409, "", kPassing},
      {499, R"({"error":{"status":"CANCELLED"}})", kPassing},
      {502, "<html>Bad Gateway</html>", kPassing},
      {529, R"({"type":"error","error":{"type":"overloaded_error"}})", kPassing},
      {429, R"({"error":{"code":"rate_limit_exceeded"}})", kPassing},
      {429,
       R"({"error":{"message":"You exceeded your current quota","details":[{"quotaId":"RequestsPerMinute"}]}})",
       kPassing},
      {429, R"([{"error":{"details":[{"quotaId":"RequestsPerDayPerProject"}]}}])", kQuota},
      {429, R"({"error":{"code":"insufficient_quota"}})", kQuota},
      {429, R"({"error":{"details":{"error_code":"enforced_spend_limit_reached"}}})", kQuota},
      {400, R"({"error":{"message":"Your credit balance is too low"}})", kQuota},
      {400, R"({"error":{"message":"prompt is too long: 9 tokens > 8 maximum"}})", kOverflow},
      {400, R"({"object":"error","message":"This model's maximum context length is 8"})",
       kOverflow},
      {500, R"({"error":{"type":"exceed_context_size_error"}})", kOverflow},
      {413, "", kOverflow},
      {401, "", kKey},
      {400, R"({"error":{"details":[{"reason":"API_KEY_INVALID"}]}})", kKey},
      {404, R"({"error":"model 'x' not found"})", kUnknownModel},
      {404, "File Not Found", kRejected},
      {500, R"({"error":{"message":"error parsing tool call: raw='{'"}})", kMalformedCall},
      {400, R"({"error":{"code":"invalid_prompt"}})", kPolicy},
      {400, R"({"error":{"message":"Output blocked by content filtering policy"}})", kPolicy},
      {500, R"({"error":{"message":"Conversation roles must alternate"}})", kRejected},
      {400, R"({"error":{"message":"Unknown parameter"}})", kRejected},
      {307, "", kRejected},
  };
  for (const auto& [status, body, kind] : cases) {
    EXPECT_EQ(classify_response({.status = status, .body = body}).kind, kind) << status << body;
  }
}

TEST(RequestFailure, EveryFormOfRetryAfterIsRead) {
  const auto wait = [](std::map<std::string, std::string> headers, std::string body = "") {
    return classify_response(
               {.status = 429, .headers = std::move(headers), .body = std::move(body)})
        .wait_seconds;
  };
  EXPECT_EQ(wait({{"retry-after", "7"}}), 7);
  EXPECT_EQ(wait({{"retry-after", "7"}, {"retry-after-ms", "250"}}), 0.25);
  EXPECT_EQ(wait({{"retry-after", "soon"}}), 0);
  EXPECT_EQ(wait({{"retry-after", "-3"}}), 0);
  EXPECT_EQ(wait({}, R"({"error":{"details":[{"retryDelay":"36.5s"}]}})"), 36.5);
  const time_t later = std::time(nullptr) + 1000;
  std::array<char, 64> date{};
  std::strftime(date.data(), date.size(), "%a, %d %b %Y %H:%M:%S GMT", std::gmtime(&later));
  EXPECT_NEAR(wait({{"retry-after", date.data()}}), 1000, 30);
}

TEST(Backoff, GrowsToAMinuteAndEndsWithPatience) {
  Backoff backoff;
  EXPECT_LT(backoff.next_wait(0, 1000).value(), 1);
  EXPECT_GE(backoff.next_wait(200, 1000).value(), 200);
  for (int i = 0; i < 100; ++i) EXPECT_LE(backoff.next_wait(0, 1000).value(), 75);
  EXPECT_GE(backoff.next_wait(0.001, 1000).value(), 60);
  EXPECT_FALSE(backoff.next_wait(0, 30));
}

TEST(Usage, CachedTokensArePricedOnceAndUnknownPricesErrHigh) {
  const Usage usage{
      .input = 4'000'000, .cache_read = 2'000'000, .cache_write = 1'000'000, .output = 1'000'000};
  EXPECT_DOUBLE_EQ(usage.cost({3, 15, 0.5, 4}), 3 + 1 + 4 + 15);
  EXPECT_DOUBLE_EQ(usage.cost({3, 15}), 3 + 6 + 6 + 15);
}

}  // namespace
}  // namespace hawkeye
