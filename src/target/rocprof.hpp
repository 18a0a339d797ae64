#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "support/json.hpp"

// rocprofv3 wraps a whole process, reads one pass of counters, and writes them when it exits.

namespace hawkeye {

/// Groups counters so that the hardware can read each group at once, as rocprofv3 requires.
std::vector<std::vector<std::string>> rocprof_passes(const std::vector<std::string>& counters);

/// Adds one pass's counter_collection.csv to `launches`, a list of {kernel, counters}. Only the
/// launches between the two marker kernels count. Each also gets `blocks` and, where the file has
/// timestamps, `duration_ns`. Throws std::runtime_error if the file is not of that form.
void add_rocprof_pass(std::string_view csv, Json& launches);

}  // namespace hawkeye
