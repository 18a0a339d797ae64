#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "target/machine_code.hpp"

// Readers for what the HIP compiler builds, and for what LLVM's tools print about it.

namespace hawkeye {

/// The first GPU code object in the bytes of a library. Empty if it has none, or a compressed one.
std::string_view amd_code_object(std::string_view library);

/// From `llvm-objdump --disassemble`.
MachineCode read_amdgcn(const std::string& listing);

/// From `llvm-readelf --notes`.
std::vector<FunctionResources> read_amd_resources(const std::string& notes);

}  // namespace hawkeye
