#include "library/tuner.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "library/knobs.hpp"
#include "support/text.hpp"

namespace hawkeye {
namespace {

constexpr const char* kThreeKnobs =
    "constexpr int kA = 0;  // tune: 0, 1, 2\n"
    "constexpr int kB = 0;  // tune: 0, 1, 2\n"
    "constexpr int kC = 0;  // tune: 0, 1, 2\n";

/// Tunes kThreeKnobs on a made-up landscape, in which 0 is a variant that does not compile.
TunerResult tune_on(const std::function<double(int, int, int)>& time, TunerOptions options = {}) {
  options.screen = [&](const std::string& source) {
    const auto value = [&](const std::string& name) { return source[source.find(name) + 5] - '0'; };
    const double us = time(value("kA"), value("kB"), value("kC"));
    return us > 0 ? Verdict{.status = Status::kCorrect, .time_us = us}
                  : Verdict{.status = Status::kCompileError};
  };
  return tune(kThreeKnobs, options);
}

TEST(Knobs, RewritesOnlyTheValues) {
  const std::string source =
      "static constexpr int kTile = 8;  // tune: 8, 128 (rows)\r\n"
      "// constexpr int kOld = 1;  // tune: 1, 2\n"
      "constexpr int kDerived = kTile * 2;  // tune: 1, 2\n"
      "constexpr int kAlone = 1;  // tune: 1, system(\"x\")\n"
      "  constexpr bool kWide=true; // tune: false, true";
  const auto knobs = find_knobs(source);
  ASSERT_EQ(knobs.size(), 2);
  EXPECT_EQ(apply_knobs(source, knobs, {0, 0}), source);
  EXPECT_EQ(apply_knobs(source, knobs, {1, 1}),
            replace_all(replace_all(source, "kTile = 8", "kTile = 128"), "=true", "=false"));
  EXPECT_EQ(describe_knobs(knobs, {1, 1}), "kTile=128, kWide=false");
}

TEST(Tuner, FindsTheOptimumOfIndependentKnobsWithoutTryingEverything) {
  std::mt19937 random(7);
  for (int trial = 0; trial < 30; ++trial) {
    std::array<std::array<double, 3>, 3> factors;
    for (auto& knob : factors) {
      knob = {1, 1.3, 1.7};
      std::ranges::shuffle(knob, random);
    }
    const auto result =
        tune_on([&](int a, int b, int c) { return factors[0][a] * factors[1][b] * factors[2][c]; },
                {.threads = 3});
    EXPECT_EQ(result.variants.front().time_us, 1);
    EXPECT_LE(result.variants.size(), 7 + 4);  // Of 27: the single changes, and one more round.
  }
}

TEST(Tuner, MovesTwoKnobsThatOnlyWorkTogether) {
  const auto result = tune_on([](int a, int b, int c) {
    if (a == 1) return b == 1 && c == 0 ? 5.0 : 0.0;
    return 10.0 + 5 * a + 0.2 * b + 5 * c;
  });
  EXPECT_EQ(result.finalists.at(0).knobs, "kA=1, kB=1");
}

TEST(Tuner, NamesNoFinalistWhenTheSourceIsBest) {
  EXPECT_TRUE(tune_on([](int a, int b, int c) { return 1.0 + a + b + c; }).finalists.empty());
}

TEST(Tuner, StopsAtItsLimits) {
  const auto falling = [](int a, int b, int c) { return 10.0 - a - b - c; };
  EXPECT_EQ(tune_on(falling, {.most_variants = 3}).variants.size(), 3);
  EXPECT_EQ(tune_on(falling, {.should_stop = [](int done) { return done >= 2; }}).variants.size(),
            2);
  EXPECT_TRUE(tune_on(falling, {.should_stop = [](int) { return true; }}).finalists.empty());
}

}  // namespace
}  // namespace hawkeye
