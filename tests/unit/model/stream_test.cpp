#include <gtest/gtest.h>

#include <random>

#include "model/model.hpp"
#include "samples.hpp"
#include "support/text.hpp"

namespace hawkeye::samples {
namespace {

class EveryProvider : public testing::TestWithParam<std::string> {
 protected:
  static Json expected() { return read_events(GetParam(), events(GetParam())).reply; }
};
INSTANTIATE_TEST_SUITE_P(Stream, EveryProvider, testing::ValuesIn(kProviders),
                         [](const auto& test) { return test.param; });

TEST_P(EveryProvider, ReadsTheSample) {
  const auto [failure, reply] = read_events(GetParam(), events(GetParam()));
  ASSERT_FALSE(failure);
  EXPECT_EQ(reply.outcome, Outcome::kComplete);
  EXPECT_EQ(reply.message.text, "né ✓");
  EXPECT_EQ(reply.message.reasoning, "hm");
  ASSERT_EQ(reply.message.calls.size(), 1U);
  EXPECT_FALSE(reply.message.calls[0].id.empty());
  EXPECT_EQ(reply.message.calls[0].name, "edit");
  EXPECT_EQ(reply.message.calls[0].arguments, R"({"old":"a","new":"b"})");
  EXPECT_TRUE(contains(reply.message.native, "SIG"));
  EXPECT_LT(reply.message.native.find("old"), reply.message.native.find("new"));
  EXPECT_EQ(reply.usage.input, 100);
  EXPECT_EQ(reply.usage.cache_read, 60);
  EXPECT_EQ(reply.usage.output, 10);
}

TEST_P(EveryProvider, ASplitAtAnyByteChangesNothing) {
  const Json whole = expected();
  const std::string stream = stream_of(events(GetParam()), "\r\n");
  for (size_t at = 0; at <= stream.size(); ++at) {
    ASSERT_EQ(Json(read(GetParam(), {stream.substr(0, at), stream.substr(at)}).reply), whole) << at;
  }
  for (const char* eol : {"\n", "\r", "\r\n"}) {
    std::vector<std::string> bytes = {"\xEF", "\xBB", "\xBF"};
    for (const char byte : stream_of(events(GetParam()), eol)) bytes.emplace_back(1, byte);
    EXPECT_EQ(Json(read(GetParam(), bytes).reply), whole);
  }
}

TEST_P(EveryProvider, ACutAtAnyByteIsRetriedOrLosesNothing) {
  const Json message = expected()["message"];
  const std::string stream = stream_of(events(GetParam()));
  for (size_t at = 0; at < stream.size(); ++at) {
    const auto [failure, reply] = read(GetParam(), {stream.substr(0, at)});
    if (failure) {
      ASSERT_EQ(failure->kind, RequestFailure::Kind::kPassing) << at;
    } else {
      ASSERT_EQ(Json(reply.message), message) << at;
    }
  }
}

TEST_P(EveryProvider, ADamagedEventIsNotPassedOver) {
  auto damaged = events(GetParam());
  damaged[1].pop_back();
  EXPECT_TRUE(read_events(GetParam(), damaged).failure);
}

TEST_P(EveryProvider, AnErrorInsideTheStreamIsAFailure) {
  const std::string error = R"({"error":{"type":"overloaded_error","message":"Busy"}})";
  const std::string start = stream_of({events(GetParam())[0]});
  for (const std::string& ending : {stream_of({error}), error, "[\n" + error + "\n]"}) {
    const auto failure = read(GetParam(), {start, ending}).failure;
    ASSERT_TRUE(failure);
    EXPECT_EQ(failure->kind, RequestFailure::Kind::kPassing);
    EXPECT_EQ(failure->message, "Busy");
  }
}

/// Whatever came in, what goes back must be JSON, and every call must be answerable.
void expect_sound(const Reading& reading) {
  EXPECT_TRUE(wire::parse("[" + reading.reply.message.native + "]"));
  EXPECT_GE(reading.reply.usage.total(), 0);
  for (const auto& call : reading.reply.message.calls) {
    EXPECT_EQ(std::ranges::count(reading.reply.message.calls, call.id, &ToolCall::id), 1);
    EXPECT_FALSE(call.id.empty());
  }
}

TEST_P(EveryProvider, SurvivesFuzzedBytes) {
  std::mt19937 random(1);
  const std::string stream = stream_of(events(GetParam()));
  for (int round = 0; round < 400; ++round) {
    std::string fuzzed = stream;
    for (unsigned edit = random() % 4; edit < 4; ++edit) {
      const std::string insert = random() % 2 == 0
                                     ? std::string(1, static_cast<char>(random()))
                                     : stream.substr(random() % stream.size(), random() % 200);
      fuzzed.replace(random() % fuzzed.size(), random() % 8, insert);
    }
    expect_sound(read(GetParam(), {fuzzed}));
  }
}

void collect_nodes(Json& node, std::vector<Json*>& nodes) {
  nodes.push_back(&node);
  if (!node.is_structured()) return;
  for (auto& child : node) collect_nodes(child, nodes);
}

TEST_P(EveryProvider, SurvivesAnyValueInAnyField) {
  const Json odd = Json::parse(R"([null, true, -1, 1e300, "", [], [7], {}])");
  const auto sample = events(GetParam());
  for (size_t index = 0; index < sample.size() && sample[index] != "[DONE]"; ++index) {
    Json event = Json::parse(sample[index]);
    std::vector<Json*> nodes;
    collect_nodes(event, nodes);
    for (Json* node : nodes) {
      for (Json value : odd) {
        auto changed = sample;
        node->swap(value);
        changed[index] = event.dump();
        node->swap(value);
        expect_sound(read_events(GetParam(), changed));
      }
    }
  }
}

TEST(Stream, DeepNestingDoesNotExhaustTheStack) {
  const std::string deep = std::string(200000, '[') + std::string(200000, ']');
  EXPECT_TRUE(read_events("gemini", {R"({"error":)" + deep + "}"}).failure);
}

TEST(Stream, AnEndlessReplyIsTruncatedAtTheLimit) {
  ReplyReader reader(make_protocol({.provider = "local"})->decoder());
  const std::string text(1 << 16, 'x');
  const std::string event = stream_of({R"({"choices":[{"delta":{"content":")" + text + "\"}}]}"});
  for (int i = 0; i < 100 && !reader.done(); ++i) reader.feed(event);
  ASSERT_TRUE(reader.done());
  EXPECT_FALSE(reader.finish());
  const Reply reply = reader.take(1);
  EXPECT_EQ(reply.outcome, Outcome::kTruncated);
  EXPECT_EQ(reply.message.text.size(), kReplyLimit + text.size());
}

}  // namespace
}  // namespace hawkeye::samples
