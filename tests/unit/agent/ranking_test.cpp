#include "agent/ranking.hpp"

#include <gtest/gtest.h>

namespace hawkeye {
namespace {

Verdict timed(double us, double scatter = 0.01, double baseline_us = 100) {
  return {.status = Status::kCorrect,
          .time_us = us,
          .time_interval_us = Interval{us * (1 - scatter), us * (1 + scatter)},
          .speedup = baseline_us / us};
}

Verdict with_strategies(Verdict verdict, const std::vector<std::string>& used) {
  for (const auto& strategy : used) verdict.scorecard.push_back({strategy, "used"});
  verdict.scorecard.push_back({"warp_reduction", "missing"});
  return verdict;
}

TEST(Ranking, QuietMeasurementsDecideAlone) {
  EXPECT_EQ(compare_apart(timed(9), timed(10), Devices::kOne), Standing::kAhead);
  EXPECT_EQ(compare_apart(timed(9.9), timed(10), Devices::kOne), Standing::kNotAhead);
  EXPECT_EQ(compare_apart(timed(12), timed(10), Devices::kOne), Standing::kNotAhead);
}

TEST(Ranking, NoiseDriftAndOtherDevicesCallForARace) {
  EXPECT_EQ(compare_apart(timed(2), timed(12, 0.9), Devices::kOne), Standing::kUnclear);
  EXPECT_EQ(compare_apart(timed(8, 0.01, 50), timed(10), Devices::kOne), Standing::kUnclear);
  EXPECT_EQ(compare_apart(timed(12, 0.01, 200), timed(10), Devices::kOne), Standing::kUnclear);
  EXPECT_EQ(compare_apart(timed(5), timed(10), Devices::kSeveral), Standing::kUnclear);
  EXPECT_TRUE(wins_race({1.1, {1.05, 1.15}}));
  EXPECT_FALSE(wins_race({1.1, {0.98, 1.2}}));
}

TEST(Ranking, ASlowerKernelIsASteppingStoneOnlyForWhatIsNew) {
  using Names = std::vector<std::string>;
  RunRecord run;
  run.apply(Attempt{.id = 1, .verdict = with_strategies(timed(10), {"a"}), .improved = true}, 0);
  EXPECT_EQ(added_strategies(run, with_strategies(timed(20), {"a"})), Names{});
  const Verdict stone = with_strategies(timed(20), {"a", "b"});
  ASSERT_EQ(added_strategies(run, stone), Names{"b"});

  run.apply(Attempt{.id = 2, .verdict = stone, .adds = {"b"}}, 0);
  EXPECT_EQ(added_strategies(run, stone), Names{});
  EXPECT_EQ(added_strategies(run, with_strategies(timed(15), {"b"})), Names{"b"});
  EXPECT_EQ(added_strategies(run, with_strategies({.status = Status::kWrong}, {"c"})), Names{});
}

}  // namespace
}  // namespace hawkeye
