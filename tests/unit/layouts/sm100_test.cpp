// The expected words come from CUTLASS's descriptor types, given the same operands.
#include <gtest/gtest.h>
#include <hawkeye/sm100/descriptors.h>

#include <set>

namespace hawkeye {
namespace {

TEST(Tcgen05Descriptors, Matrices) {
  EXPECT_EQ(tcgen05_k_major(0x2420), 0x4000404000010242U);
  EXPECT_EQ(tcgen05_mn_major(0x8400, 16384), 0x4000404004000840U);
  EXPECT_EQ(scale_tile_descriptor(0x38e00), 0x00004008000038e0U);
}

TEST(Tcgen05Descriptors, LeaveOutTheBlocksRankInTheCluster) {
  EXPECT_EQ(tcgen05_k_major(0x1000400), tcgen05_k_major(0x400));
}

TEST(Tcgen05Descriptors, Instructions) {
  EXPECT_EQ(instruction_bf16(128, 256), 0x08400490U);
  EXPECT_EQ(instruction_bf16(128, 64) | kMnMajorB, 0x08110490U);
  EXPECT_EQ(instruction_bf16(128, 64) | kMnMajorA | kMnMajorB, 0x08118490U);
  EXPECT_EQ(instruction_e4m3(256, 256), 0x10400010U);
  EXPECT_EQ(instruction_nvfp4(256, 256), 0x10400480U);
  EXPECT_EQ(instruction_mxfp4(128, 256, 0), 0x08c00480U);
  EXPECT_EQ(instruction_mxfp4(256, 256, 2), 0x50c004a0U);
}

TEST(ScaleTile, PutsARowInTheLaneAndColumnThatTheMmaReads) {
  std::set<int> used;
  for (int row = 0; row < 128; ++row) {
    for (int block = 0; block < 4; ++block) {
      // tcgen05.cp sends each 16 bytes to one lane, as four columns.
      const int offset = scale_tile_offset(row, block);
      EXPECT_EQ(offset / 16, row % 32);
      EXPECT_EQ(offset % 16 / 4, row / 32);
      EXPECT_EQ(offset % 4, block);
      used.insert(offset);
    }
  }
  EXPECT_EQ(used.size(), kScaleTileBytes);
}

}  // namespace
}  // namespace hawkeye
