#pragma once

#include <vector>

#include "support/files.hpp"
#include "support/json.hpp"

// An op's Python files, and how they reach a worker that does not share our file system.

namespace hawkeye {

/// The modules and packages in a file's folder that it imports, directly or through each other.
std::vector<fs::path> imported_neighbours(const fs::path& python_file);

/// The Python files that a worker request names, with their neighbours: contents by absolute path.
Json pack_op_files(const Json& request);

/// Makes the paths in a request absolute, so that they match the packed files.
void anchor_op_paths(Json& request);

/// In the worker. Unless the request's `files` are here already, writes them under `scratch` and
/// points the request at them. Returns the prefix that this put before its paths.
std::string unpack_op_files(Json& request, const fs::path& scratch);

}  // namespace hawkeye
