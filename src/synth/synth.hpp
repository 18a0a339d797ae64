#pragma once

#include <map>
#include <string>
#include <vector>

#include "synth/filters.hpp"
#include "synth/proposer.hpp"

namespace hawkeye::synth {

struct Order {
  int count = 0;
  fs::path out;
  std::vector<fs::path> exclude;  ///< Op files, or folders that hold them.
  Terms terms;
  bool run = true;  ///< Otherwise tasks are only traced, which needs no device.
  int jobs = 1;
};

struct Harvest {
  int proposed = 0;
  std::vector<std::string> tasks;      ///< Their files, in the order of proposal.
  std::map<std::string, int> dropped;  ///< By filter.
};

/// Writes up to `order.count` op files into a new folder, each as soon as it has passed, and
/// synth.jsonl with the fate of every proposal. Gives up when nearly all proposals are dropped.
Harvest synthesize(const Order& order, Proposer& proposer, const WorkerOptions& machine);

}  // namespace hawkeye::synth
