#pragma once

#include <string>
#include <vector>

#include "evaluate/op.hpp"
#include "support/files.hpp"

// The files that an op is made of.

namespace hawkeye {

/// Sets the path and the name from OP.py or OP.py:NAME. A file of that whole name comes first.
void name_op(OpRequest& op, const std::string& text);

/// The user's own among an op's sources. Their paths start at the op's folder.
std::vector<SourceFile> users_sources(const std::vector<SourceFile>& sources);

fs::path source_path(const fs::path& op_file, const SourceFile& source);

/// The user's sources that are gone, and those that are there with other contents.
struct SourceChanges {
  std::vector<std::string> missing, edited;

  bool none() const { return missing.empty() && edited.empty(); }
};
SourceChanges compare_sources(const fs::path& op_file, const std::vector<SourceFile>& sources);

/// Equal for sources with the same contents, wherever they are. Empty if the user has none.
std::string sources_hash(const std::vector<SourceFile>& sources);

/// For a file that cannot be watched as it runs: the modules and packages in its folder that its
/// import lines name, and the files there that its strings name.
std::vector<fs::path> named_neighbours(const fs::path& python_file);

}  // namespace hawkeye
