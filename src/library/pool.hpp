#pragma once

#include <string>
#include <vector>

#include "library/library.hpp"

namespace hawkeye {

/// A run's winner, as it is stored.
struct PoolEntry {
  int version = 1;
  std::string op;       ///< The op's name, for people only.
  std::string problem;  ///< A hash of the op, its terms and the device. One entry is kept for each.
  std::string graph;    ///< Its graph_hash. Empty for an op with no graph, and in older entries.
  std::string pattern;
  std::vector<std::string> operators;
  std::string source;
  double time_us = 0;
};
HAWKEYE_DECLARE_JSON(PoolEntry);

/// The user's earlier winners: one JSON file each, in a folder per architecture.
class Pool {
 public:
  explicit Pool(fs::path folder) : folder_(std::move(folder)) {}

  /// The few entries nearest to `op`: those with its graph first, then those that may serve it,
  /// then by shared operators, then the newest. An unreadable file is passed over with a warning.
  std::vector<LibraryKernel> nearest(const Architecture& architecture, const OpInfo& op) const;

  /// Keeps the entry, unless a faster one for its problem is there, under any op's name.
  void store(const Architecture& architecture, const PoolEntry& entry) const;

 private:
  fs::path folder_;
};

/// The pool under XDG_DATA_HOME.
Pool user_pool();

}  // namespace hawkeye
