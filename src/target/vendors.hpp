#pragma once

#include <functional>

#include "target/target.hpp"

// What the targets share among themselves.

namespace hawkeye {

std::unique_ptr<Target> make_cpu_target();
std::unique_ptr<Target> make_cuda_target();
std::unique_ptr<Target> make_hip_target();

/// One line of a disassembly. Without a mnemonic it is a label; without a text it is dropped.
struct Instruction {
  std::string mnemonic;
  std::string text;
};

MachineCode count_instructions(const std::string& kind, const std::string& listing,
                               const std::function<Instruction(const std::string&)>& parse_line);

constexpr double kDisassemblySeconds = 60;
constexpr size_t kDisassemblyBytes = size_t{64} << 20;

inline std::vector<std::string> operator+(std::vector<std::string> first,
                                          const std::vector<std::string>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace hawkeye
