#pragma once

#include <string>

#include "evaluate/verdict.hpp"

namespace hawkeye::cli {

/// A verdict in full, for a person. It opens with the status.
std::string format_verdict(const Verdict& verdict);

}  // namespace hawkeye::cli
