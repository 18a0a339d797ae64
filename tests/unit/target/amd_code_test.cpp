#include "target/amd_code.hpp"

#include <gtest/gtest.h>

namespace hawkeye {
namespace {

std::string bundle_number(uint64_t value) {
  std::string bytes;
  for (int i = 0; i < 8; ++i) bytes += static_cast<char>(value >> (8 * i));
  return bytes;
}

std::string bundle_entry(uint64_t offset, uint64_t size, const std::string& name) {
  return bundle_number(offset) + bundle_number(size) + bundle_number(name.size()) + name;
}

TEST(AmdCodeObject, IsFoundInABundleAndNeverReadPastItsEnd) {
  std::string bundle = "__CLANG_OFFLOAD_BUNDLE__" + bundle_number(2) +
                       bundle_entry(200, 0, "host-x86_64-unknown-linux-gnu-") +
                       bundle_entry(200, 4, "hipv4-amdgcn-amd-amdhsa--gfx950");
  bundle.resize(200);
  const std::string library = "before" + bundle + "codeafter";
  EXPECT_EQ(amd_code_object(library), "code");
  for (size_t kept = 0; kept <= 206; ++kept) {
    EXPECT_EQ(amd_code_object(library.substr(0, kept)), "") << kept;
  }
}

TEST(ReadAmdgcn, CountsInstructionsWithoutAddressesOrPadding) {
  const auto listing = [](const std::string& address) {
    return "object:\tfile format elf64-amdgpu\n\n"
           "0000000000001600 <_Z6matmulPf>:\n"
           "\ts_nop 4                                  // " +
           address +
           ": BF800004\n"
           "\tbuffer_load_dwordx4 v1, s[0:3], 0 offen lds// 000000001604: E05D1000 80000001\n"
           "\tv_mfma_f32_16x16x32_bf16 v[2:5], v[6:9], v[6:9], v[2:5]// 00000000160C: D3B50002\n"
           "\ts_endpgm                                 // 000000001614: BF810000\n"
           "\ts_nop 0                                  // 000000001618: BF800000\n"
           "\ts_nop 0                                  // 00000000161C: BF800000\n";
  };
  const MachineCode code = read_amdgcn(listing("000000001600"));
  const std::map<std::string, int> expected = {{"s_nop", 1},
                                               {"buffer_load_dwordx4.lds", 1},
                                               {"v_mfma_f32_16x16x32_bf16", 1},
                                               {"s_endpgm", 1}};
  EXPECT_EQ(code.instructions, expected);
  EXPECT_TRUE(code.listing.starts_with("matmul:\n"));
  EXPECT_EQ(code.hash, read_amdgcn(listing("000000002600")).hash);
}

}  // namespace
}  // namespace hawkeye
