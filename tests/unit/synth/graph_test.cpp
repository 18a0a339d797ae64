#include "synth/graph.hpp"

#include <gtest/gtest.h>

#include <set>

#include "support/error.hpp"
#include "support/text.hpp"
#include "synth/proposer.hpp"

namespace hawkeye::synth {
namespace {

TEST(Generator, ASeedFixesItsGraphsAndTheyReachEveryOperator) {
  const auto first = seeded_proposer(7);
  const auto again = seeded_proposer(7);
  const auto other = seeded_proposer(8);
  std::set<std::string> used;
  int coincidences = 0;
  for (int i = 0; i < 1000; ++i) {
    const Graph graph = first->next().graph.value();
    const Json json = graph.to_json();
    ASSERT_EQ(again->next().graph->to_json(), json);
    coincidences += other->next().graph->to_json() == json ? 1 : 0;
    const std::string text = graph.render(8, "float32");
    ASSERT_EQ(Graph::from_json(json).render(8, "float32"), text);
    ASSERT_FALSE(contains(text, "{")) << text;
    for (const auto& step : graph.steps()) used.insert(step.op->name);
  }
  EXPECT_LT(coincidences, 5);
  EXPECT_EQ(used.size(), operators().size());
}

TEST(Graph, NothingButNumbersAndKnownNamesGetsIn) {
  for (const char* text : {
           R"(3)",
           R"({"input":[8],"steps":[]})",
           R"({"input":["8"],"steps":[{"operator":"relu"}]})",
           R"({"input":[0],"steps":[{"operator":"relu"}]})",
           R"({"input":[8,8,8,8],"steps":[{"operator":"relu"}]})",
           R"({"input":[8192,8192],"steps":[{"operator":"relu"}]})",
           R"({"input":[8],"steps":["relu"]})",
           R"({"input":[8],"steps":[{"operator":"import os"}]})",
           R"({"input":[8],"steps":[{"operator":"relu","self":1}]})",
           R"({"input":[8],"steps":[{"operator":"linear"}]})",
           R"({"input":[8],"steps":[{"operator":"linear","out":"8 + 8"}]})",
           R"({"input":[8],"steps":[{"operator":"linear","out":-8}]})",
           R"({"input":[8],"steps":[{"operator":"max_pool2d","stride":2}]})",
           R"({"input":[8,8,8],"steps":[{"operator":"max_pool2d","stride":0}]})",
           R"({"input":[6,8],"steps":[{"operator":"group_norm","groups":4}]})",
           R"({"input":[9],"steps":[{"operator":"glu"}]})",
       }) {
    EXPECT_THROW(Graph::from_json(Json::parse(text)), Error) << text;
  }
  Graph graph({8});
  for (size_t i = 0; i < kMostSteps; ++i) graph.add(find_operator("relu"), {});
  EXPECT_THROW(graph.add(find_operator("relu"), {}), Error);
}

TEST(Graph, TheKeyIgnoresCopiesAndTheFormOfAProduct) {
  EXPECT_EQ(graph_key({"clone", "addmm", "_unsafe_view", "relu"}), graph_key({"bmm", "relu"}));
  EXPECT_NE(graph_key({"mm", "relu"}), graph_key({"relu", "mm"}));
}

}  // namespace
}  // namespace hawkeye::synth
