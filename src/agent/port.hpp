#pragma once

#include <string>

#include "agent/search.hpp"

namespace hawkeye {

/// The opening's sections on the user's --from kernels: each one's verdict and source, and, if it
/// was written for another chip or precision, the cells that differ.
std::string ports_text(const Search& search, const RunRecord& run, const Briefed& next);

}  // namespace hawkeye
