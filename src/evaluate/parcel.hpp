#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "support/files.hpp"
#include "support/json.hpp"

// How an op's files reach a worker that does not share our file system.

namespace hawkeye {

/// The files that a request's op and baselines need, as they were when it was packed.
class Parcel {
 public:
  /// `watched` is what they were seen to read on this machine, if they run here.
  Parcel(const Json& request, const std::optional<std::vector<std::string>>& watched);

  /// Names the files by their hashes, which is enough for a worker that has them.
  void label(Json& request) const;

  /// Adds their contents. Throws bad_input if they are too large to send.
  void enclose(Json& request) const;

 private:
  std::map<std::string, std::string> contents_, hashes_;  ///< By absolute path.
};

/// Makes the paths in a request absolute, so that they match a parcel's.
void anchor_op_paths(Json& request);

/// In the worker. Unless the request's files are here already, writes them under `scratch` and
/// points the request at them. Returns the prefix that this put before its paths, or nothing if
/// it needs their contents.
std::optional<std::string> unpack_parcel(Json& request, const fs::path& scratch);

}  // namespace hawkeye
