#pragma once

#include <string>
#include <vector>

#include "generate/cover.hpp"

namespace hawkeye::generate {

/// `head{item, item, ...}`, broken into lines that fit.
std::string braced_list(const std::string& head, const std::vector<std::string>& items);

/// "product + rows"
std::string families_of(const Cover& cover);

/// The file around a cover's launches: its knobs, the checks of the call, and the entry points.
std::string kernel_source(const Cover& cover);

}  // namespace hawkeye::generate
