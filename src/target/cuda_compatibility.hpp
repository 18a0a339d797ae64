#pragma once

#include <string>
#include <vector>

namespace hawkeye {

/// The folders of CUDA's forward-compatible driver, which runs a new toolkit on an old kernel
/// module. A runner must keep them readable: its PTX compiler is loaded only when a kernel needs
/// it.
std::vector<std::string> cuda_compatibility_folders();

}  // namespace hawkeye
