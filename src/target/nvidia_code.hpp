#pragma once

#include <string>
#include <vector>

#include "target/machine_code.hpp"

// Readers for what NVIDIA's tools print.

namespace hawkeye {

/// From `cuobjdump -sass`.
MachineCode read_sass(const std::string& listing);

/// From a PTX file: the evidence where no disassembler is installed.
MachineCode read_ptx(const std::string& ptx);

/// From `ptxas -v`.
std::vector<FunctionResources> read_ptxas_resources(const std::string& log);

/// The log less those figures. Notes on serialized wgmma and ignored setmaxnreg stay.
std::string without_ptxas_resources(const std::string& log);

}  // namespace hawkeye
