#include "library/signature.hpp"

#include <gtest/gtest.h>

#include "library/library.hpp"
#include "library/pool.hpp"

namespace hawkeye {
namespace {

TensorInfo bf16(std::vector<int64_t> shape) {
  return {.dtype = "bfloat16", .shape = std::move(shape)};
}

OpInfo op_of(std::vector<TensorInfo> inputs, std::vector<TensorInfo> outputs) {
  return {.shapes = {{.inputs = std::move(inputs), .outputs = std::move(outputs)}}};
}

constexpr std::string_view kGemm = "bfloat16[M,K], bfloat16[N,K] -> bfloat16[M,N]";

TEST(Signature, EqualNamesNeedEqualSizes) {
  EXPECT_TRUE(fits(kGemm, op_of({bf16({4, 8}), bf16({2, 8})}, {bf16({4, 2})})));
  EXPECT_FALSE(fits(kGemm, op_of({bf16({4, 8}), bf16({8, 2})}, {bf16({4, 2})})));
}

TEST(Signature, ArityRankAndDtypeMustAgree) {
  EXPECT_FALSE(fits(kGemm, op_of({bf16({4, 8})}, {bf16({4, 2})})));
  EXPECT_FALSE(fits("bfloat16[N] -> bfloat16[N]", op_of({bf16({4}), bf16({4})}, {bf16({4})})));
  EXPECT_FALSE(fits("bfloat16[_] -> bfloat16[_]", op_of({bf16({4, 4})}, {bf16({4})})));
  EXPECT_FALSE(fits("float16[N] -> float16[N]", op_of({bf16({4})}, {bf16({4})})));
}

TEST(Signature, WildcardsAndNumbers) {
  const OpInfo op = op_of({bf16({2, 3, 8})}, {bf16({})});
  EXPECT_TRUE(fits("bfloat16[...,8] -> bfloat16[]", op));
  EXPECT_TRUE(fits("bfloat16[..., _, 3, _] -> bfloat16[...]", op));
  EXPECT_FALSE(fits("bfloat16[...,_,_,_,_] -> bfloat16[]", op));
  EXPECT_FALSE(fits("bfloat16[_,4,_] -> bfloat16[]", op));
  EXPECT_TRUE(fits(loose_pattern(op.shapes[0]), op));
}

TEST(Signature, EveryShapeMustFit) {
  OpInfo op = op_of({bf16({64})}, {bf16({64})});
  op.shapes.push_back(op_of({bf16({32})}, {bf16({32})}).shapes[0]);
  EXPECT_TRUE(fits("bfloat16[N] -> bfloat16[N]", op));
  EXPECT_FALSE(fits("bfloat16[64] -> bfloat16[64]", op));
}

TEST(Signature, NoPartOfAPatternFits) {
  const OpInfo op = op_of({bf16({4, 8}), bf16({2, 8})}, {bf16({4, 2})});
  for (size_t length = 0; length < kGemm.size(); ++length) {
    EXPECT_FALSE(fits(kGemm.substr(0, length), op)) << length;
  }
}

TEST(Library, EveryShippedKernelDeclaresItsSignature) {
  size_t count = 0;
  for (const auto& architecture : load_architectures()) {
    for (const auto& kernel : shipped_kernels(architecture)) {
      EXPECT_FALSE(kernel.patterns.empty()) << kernel.name;
      ++count;
    }
  }
  EXPECT_GT(count, 0);
}

TEST(Library, ARelativeBorrowsKernels) {
  const auto own = shipped_kernels({.name = "sm_90", .target = "cuda"});
  ASSERT_FALSE(own.empty());
  EXPECT_EQ(shipped_kernels({.name = "sm_99", .target = "cuda", .relative = "sm_90"}).size(),
            own.size());
  EXPECT_TRUE(shipped_kernels({.name = "sm_99", .target = "cuda"}).empty());
}

class PoolTest : public testing::Test {
 protected:
  void store(const std::string& problem, const std::string& source, double time_us,
             const std::string& aten = "relu") {
    pool.store(cpu, {.op = "op",
                     .problem = problem,
                     .pattern = loose_pattern(op.shapes[0]),
                     .operators = {aten},
                     .source = source,
                     .time_us = time_us});
  }

  TemporaryFolder folder;
  Pool pool{folder.path()};
  Architecture cpu{.name = "cpu", .target = "cpu"};
  OpInfo op = op_of({bf16({4})}, {bf16({4})});
};

TEST_F(PoolTest, KeepsTheFastestForEachProblem) {
  store("a", "first", 10);
  store("a", "faster", 5);
  store("a", "slower", 7);
  const auto kernels = pool.nearest(cpu, op);
  ASSERT_EQ(kernels.size(), 1);
  EXPECT_EQ(kernels[0].source, "faster");
  EXPECT_TRUE(kernels[0].may_serve(op));
  EXPECT_TRUE(pool.nearest({.name = "sm_90"}, op).empty());
}

TEST_F(PoolTest, OffersAFewWithTheSameOperatorsFirstAndSurvivesDamage) {
  store("wanted", "wanted", 1, "gelu");
  for (int i = 0; i < 20; ++i) store(std::to_string(i), "other", 1);
  write_file(folder.path() / "cpu/torn.json", "{\"version\":");
  op.operators = {"gelu"};
  const auto kernels = pool.nearest(cpu, op);
  EXPECT_LT(kernels.size(), 10);
  EXPECT_EQ(kernels.at(0).source, "wanted");
}

TEST_F(PoolTest, OffersTheEntryWithTheSameGraphFirstAndKeepsOneUnderAllItsNames) {
  op.operators = {"relu"};
  op.graph = Graph{{.op = "input"}, {.op = "silu", .inputs = {0}}};
  PoolEntry entry{.op = "swish",
                  .problem = "same",
                  .graph = graph_hash(*op.graph),
                  .pattern = loose_pattern(op.shapes[0]),
                  .operators = {"sigmoid", "mul"},
                  .source = "slower",
                  .time_us = 2};
  pool.store(cpu, entry);
  entry.op = "silu";
  entry.source = "faster";
  entry.time_us = 1;
  pool.store(cpu, entry);
  store("older", "from a release without graphs", 1);
  const auto kernels = pool.nearest(cpu, op);
  ASSERT_EQ(kernels.size(), 2);
  EXPECT_EQ(kernels[0].source, "faster");
}

}  // namespace
}  // namespace hawkeye
