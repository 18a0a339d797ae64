#include "taxonomy/expression.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "support/error.hpp"

namespace hawkeye {
namespace {

Expression only_unknown(const std::string& name) {
  if (name != "unknown") throw bad_input("there is no signal {}", name);
  return [](const Observations&) { return kUnknown; };
}

double value_of(const std::string& text) {
  const Observations seen{.readings = {{"counter", {{"dram.sum", 6}}}},
                          .counts = {{"code", {{"LDG.E.128", 2}, {"LDG.E", 3}, {"ULDG", 7}}}}};
  return parse_expression(text, only_unknown)(seen);
}

TEST(Expression, FollowsPrecedenceAndGoesLeftToRight) {
  EXPECT_EQ(value_of("1 + 2 * 3"), 7);
  EXPECT_EQ(value_of("(1 + 2) * 3"), 9);
  EXPECT_EQ(value_of("8 - 4 - 2"), 2);
  EXPECT_EQ(value_of("1e3 / 10 % 7"), 2);
  EXPECT_EQ(value_of("1 or 1 and 0"), 1);
  EXPECT_EQ(value_of("not 1 > 2 and 2 <= 2"), 1);
}

TEST(Expression, UnknownSpreadsUnlessTheOtherSideDecides) {
  for (const char* text :
       {"unknown + 1", "unknown < 1", "not unknown", "1 and unknown", "0 or unknown", "1 / 0"}) {
    EXPECT_TRUE(std::isnan(value_of(text))) << text;
  }
  EXPECT_EQ(value_of("0 and unknown"), 0);
  EXPECT_EQ(value_of("unknown or 1"), 1);
  EXPECT_EQ(value_of("known(unknown) + 2 * known(0)"), 2);
  EXPECT_FALSE(is_true(kUnknown));
}

TEST(Expression, ReadsCountersAndMatchesMnemonicsFromTheirStart) {
  EXPECT_EQ(value_of("counter('dram.sum')"), 6);
  EXPECT_TRUE(std::isnan(value_of("counter('other')")));
  EXPECT_EQ(value_of("code('LDG')"), 5);
  EXPECT_EQ(value_of("code('LDG.*128|STG')"), 2);
}

TEST(Expression, RefusesMistakes) {
  for (const char* text :
       {"", "1 +", "1 2", "(1", "typo", "notable", "sqrt(4)", "code('(')", "code('LDG"}) {
    EXPECT_THROW(value_of(text), Error) << text;
  }
  EXPECT_THROW(value_of(std::string(100000, '(')), Error);
}

TEST(Expression, SentencesShowThreeDigits) {
  EXPECT_EQ(parse_sentence("{2 / 3}, {999.7}, {1234567}B and {unknown}.", only_unknown)({}),
            "0.67, 1k, 1.23MB and ?.");
}

}  // namespace
}  // namespace hawkeye
