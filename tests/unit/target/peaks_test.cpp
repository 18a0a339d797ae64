#include "target/peaks.hpp"

#include <gtest/gtest.h>

namespace hawkeye {
namespace {

TEST(Peaks, BelongToTheCardThatIsNamedAndNotToItsSlices) {
  const auto known = load_architectures();
  const std::vector<std::tuple<std::string, std::string, double>> cases = {
      {"sm_90", "NVIDIA H100 80GB HBM3", 3.35},
      {"sm_90", "NVIDIA H100 PCIe", 2.0},
      {"sm_90", "NVIDIA H200", 4.8},
      {"sm_90", "NVIDIA GH200 480GB", 4.0},
      {"sm_90", "NVIDIA H100 80GB HBM3 MIG 1g.10gb", 0},
      {"sm_80", "NVIDIA A100-SXM4-80GB", 2.04},
      {"sm_80", "NVIDIA A100-PCIE-40GB", 1.555},
      {"sm_80", "NVIDIA A100-SXM4-40GB MIG 3g.20gb", 0},
      {"sm_80", "NVIDIA RTX A1000", 0},
      {"sm_100", "NVIDIA B200", 7.7},
      {"sm_100", "NVIDIA GB200", 8},
      {"gfx950", "AMD Instinct MI355X", 8},
  };
  for (const auto& [arch, name, bandwidth] : cases) {
    const auto peaks = listed_peaks(find_architecture(known, arch), name);
    EXPECT_EQ(peaks.value_or(Peaks{}).terabytes_per_second, bandwidth) << name;
  }
}

TEST(Peaks, AUserMayListASlice) {
  const Architecture own{.peaks = {{.card = "H200"}, {.card = "H200 MIG 1g"}}};
  EXPECT_EQ(listed_peaks(own, "NVIDIA H200 MIG 1g.18gb").value().card, "H200 MIG 1g");
  EXPECT_FALSE(listed_peaks(own, "NVIDIA GH200"));
}

}  // namespace
}  // namespace hawkeye
