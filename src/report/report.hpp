#pragma once

#include <string>
#include <vector>

#include "run/record.hpp"

namespace hawkeye {

/// One HTML file that loads nothing else. It carries the runs as data, and src/report/page/ draws
/// them. Several runs are compared.
std::string render_report(const std::vector<RunRecord>& runs);

}  // namespace hawkeye
