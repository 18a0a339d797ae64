#include <gtest/gtest.h>
#include <hawkeye/gfx950/layouts.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <set>
#include <vector>

namespace hawkeye {
namespace {

using Lanes = std::vector<uint32_t>;

/// How many cycles LDS needs for one group of lanes: the most distinct words on one of 64 banks.
template <typename Address>
size_t cycles(const Lanes& lanes, uint32_t bytes, Address address) {
  std::array<std::set<uint32_t>, 64> banks;
  for (const uint32_t lane : lanes) {
    for (uint32_t word = address(lane) / 4; word < (address(lane) + bytes) / 4; ++word) {
      banks.at(word % 64).insert(word);
    }
  }
  return std::ranges::max(banks, {}, &std::set<uint32_t>::size).size();
}

/// The lanes that ds_read_b128 serves together, as the HipKittens project measured them.
std::vector<Lanes> wide_read_groups() {
  std::vector<Lanes> groups(4);
  for (uint32_t lane = 0; lane < kWaveLanes; ++lane) {
    const bool middle = lane % 16 >= 4 && lane % 16 < 12;
    groups[(lane / 32 * 2) + (middle == (lane % 32 < 16) ? 1 : 0)].push_back(lane);
  }
  return groups;
}

TEST(LdsLayout, OperandReadsHaveNoBankConflicts) {
  for (const Lanes& group : wide_read_groups()) {
    for (const uint32_t half : {0U, 64U}) {
      const auto swizzled = [&](uint32_t lane) {
        return lds_offset(operand_place(lane).row, half + operand_place(lane).byte);
      };
      const auto plain = [&](uint32_t lane) {
        return (operand_place(lane).row * 128) + half + operand_place(lane).byte;
      };
      EXPECT_EQ(cycles(group, 16, swizzled), 1);
      EXPECT_EQ(cycles(group, 16, plain), 4);
    }
  }
}

template <int kRowBytes>
void expect_transposed_reads_without_conflicts() {
  for (const uint32_t first_lane : {0U, 32U}) {
    Lanes group(32);
    std::iota(group.begin(), group.end(), first_lane);
    for (uint32_t byte = 0; byte < kRowBytes; byte += 32) {
      const auto address = [&](uint32_t lane) {
        return lds_offset<kRowBytes>(transposed_place(lane).row,
                                     byte + transposed_place(lane).byte);
      };
      EXPECT_EQ(cycles(group, 8, address), 1) << kRowBytes << "-byte rows, from " << byte;
    }
  }
}

TEST(LdsLayout, TransposedReadsHaveNoBankConflicts) {
  expect_transposed_reads_without_conflicts<128>();
  expect_transposed_reads_without_conflicts<64>();
}

TEST(LdsLayout, ADirectCopyLandsWhereReadersLook) {
  for (uint32_t copy = 0; copy < 4; ++copy) {
    for (uint32_t lane = 0; lane < kWaveLanes; ++lane) {
      const RowByte wide = copied_place<128>(lane);
      const RowByte narrow = copied_place<64>(lane);
      EXPECT_EQ(lds_offset<128>((8 * copy) + wide.row, wide.byte), (1024 * copy) + (16 * lane));
      EXPECT_EQ(lds_offset<64>((16 * copy) + narrow.row, narrow.byte), (1024 * copy) + (16 * lane));
    }
  }
}

TEST(ChipletOrder, GivesEachChipletOneRunForEveryCount) {
  for (uint32_t blocks = 1; blocks < 100; ++blocks) {
    uint32_t expected = 0;
    for (uint32_t chiplet = 0; chiplet < kChiplets; ++chiplet) {
      for (uint32_t block = chiplet; block < blocks; block += kChiplets) {
        ASSERT_EQ(chiplet_order(block, blocks), expected++) << block << " of " << blocks;
      }
    }
  }
}

}  // namespace
}  // namespace hawkeye
