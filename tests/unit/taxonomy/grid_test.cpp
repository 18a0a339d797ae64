#include <gtest/gtest.h>

#include <algorithm>

#include "support/text.hpp"
#include "taxonomy/lessons.hpp"

namespace hawkeye {
namespace {

TEST(Grid, EveryGpuColumnHasAllTenCells) {
  const Taxonomy taxonomy;
  for (const char* name : {"sm_80", "sm_90", "sm_100", "gfx950"}) {
    EXPECT_EQ(taxonomy.column(find_architecture(taxonomy.architectures(), name)).size(), 10)
        << name;
  }
}

TEST(Grid, EveryGuideIsUnderAPageAndHasItsSections) {
  const Taxonomy taxonomy;
  for (const auto& architecture : taxonomy.architectures()) {
    for (const auto& [cell, record] : taxonomy.column(architecture)) {
      const auto lines = lines_of(cell.guide);
      EXPECT_LE(lines.size(), 60) << cell.arch << '/' << cell.strategy;
      for (const char* section :
           {"## When it pays", "## How it works", "## Combines with", "## Traps"}) {
        EXPECT_EQ(std::ranges::count(lines, section), 1)
            << cell.arch << '/' << cell.strategy << section;
      }
    }
  }
}

TEST(Grid, TheIndexIsShortAndGivesEachCellsState) {
  const Taxonomy taxonomy;
  for (const auto& architecture : taxonomy.architectures()) {
    const std::string index = index_text(taxonomy, architecture);
    EXPECT_LT(index.size(), 3500) << architecture.name;
    const auto lines = lines_of(index);
    size_t line = 0;
    for (const auto& entry : taxonomy.column(architecture)) {
      EXPECT_TRUE(lines.at(line).starts_with("- " + entry.cell.strategy));
      EXPECT_TRUE(contains(lines.at(line++), entry.state()));
    }
  }
}

TEST(Grid, AChipIsOfferedOnlyHeadersThatItCanUse) {
  const Taxonomy taxonomy;
  const auto offers = [&](const char* arch, const char* header) {
    return std::ranges::count(
               device_headers(taxonomy, find_architecture(taxonomy.architectures(), arch)),
               header) > 0;
  };
  EXPECT_TRUE(offers("sm_90", "hawkeye/sm90/wgmma.h"));
  EXPECT_TRUE(offers("sm_86", "hawkeye/sm80/mma.h"));
  EXPECT_FALSE(offers("sm_80", "hawkeye/sm90/tma.h"));
  EXPECT_FALSE(offers("sm_100", "hawkeye/sm90/wgmma.h"));
  EXPECT_FALSE(offers("cpu", "hawkeye/cuda/warp.h"));
}

TEST(Records, ACompileDoesNotEraseARunOfTheSameSources) {
  const TemporaryFolder folder;
  const fs::path file = folder.path() / "records.json";
  const auto state_after = [&](CellState state, const char* device, const char* hash) {
    save_records(file, {{{.state = state, .device = device}, "sm_90", "mma_unit", hash}});
    EXPECT_EQ(read_records(file).size(), 1);
    return read_records(file).front().state;
  };
  EXPECT_EQ(state_after(CellState::kValidated, "H100", "old"), CellState::kValidated);
  EXPECT_EQ(state_after(CellState::kCompiled, "", "old"), CellState::kValidated);
  EXPECT_EQ(state_after(CellState::kFailed, "H100", "old"), CellState::kFailed);
  EXPECT_EQ(state_after(CellState::kCompiled, "", "new"), CellState::kCompiled);
}

}  // namespace
}  // namespace hawkeye
