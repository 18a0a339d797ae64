#include "runner/device/fingerprint.h"

#include <gtest/gtest.h>

#include <cstring>
#include <vector>

namespace {

TEST(Fingerprint, SuitsACopyEngineThatMovesWholeWords) {
  std::vector<char> memory(70'000, 1);
  const std::vector<Span> outputs = {{memory.data(), 3},
                                     {memory.data(), 4094},
                                     {memory.data() + 2, 4610},
                                     {memory.data(), 69'999}};
  const auto fingerprint = [&](uint64_t seed, char stale) {
    std::vector<char> sample(kSampleBytes, stale);
    const auto copy_rows = [&](char* to, const char* from, size_t pitch, size_t width,
                               size_t rows) {
      EXPECT_EQ(reinterpret_cast<uintptr_t>(to) % 4, 0U);
      EXPECT_EQ(reinterpret_cast<uintptr_t>(from) % 4, 0U);
      EXPECT_TRUE(rows == 1 || pitch % 4 == 0);
      ASSERT_LT(from + (rows - 1) * pitch + width, memory.data() + memory.size());
      for (size_t row = 0; row < rows; ++row)
        std::memcpy(to + row * width, from + row * pitch, width);
    };
    return hash_sample(sample.data(),
                       gather_sample<4>(sample.data(), outputs.data(), 4, seed, copy_rows));
  };
  for (uint64_t seed = 0; seed < 300; ++seed) EXPECT_EQ(fingerprint(seed, 0), fingerprint(seed, 7));
}

}  // namespace
