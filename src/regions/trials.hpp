#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "evaluate/evaluator.hpp"
#include "library/library.hpp"

namespace hawkeye {

/// A part of a model's graph, as an op file.
struct Region {
  std::string name;
  std::string source;
  std::vector<std::string> ranges;
  bool backward = false;
};
HAWKEYE_DECLARE_JSON(Region);

/// Which tensors of a region have gradients, by their places.
struct RegionGradients {
  std::vector<size_t> inputs, outputs;
  bool deterministic = false;
  std::map<int, int> equal;  ///< As in the verdict.
};
HAWKEYE_DECLARE_JSON(RegionGradients);

/// What became of one kernel on a region.
struct RegionTrial {
  std::string kernel;   ///< Where it came from.
  std::string library;  ///< Its built file, if it may be used; otherwise `reason` says why not.
  std::string reason;
  double time_us = 0;
  double baseline_us = 0;
  std::optional<RegionGradients> gradients;
};
HAWKEYE_DECLARE_JSON(RegionTrial);

/// All trials on one region, kept in the cache so that a later process repeats none.
class RegionTrials {
 public:
  /// `software` names the PyTorch whose code the kernels are timed against.
  RegionTrials(Region region, OpRequest terms, const Machine& machine, const std::string& software);

  /// Whether every kernel on offer has been tried. The pool may have gained one.
  bool complete() const;

  /// Tries the others. Throws machine_lacks for what may be otherwise next time.
  void run(const std::shared_ptr<Worker>& worker);

  /// The fastest, or else the nearest miss.
  RegionTrial best() const;

  const Region& region() const { return region_; }

 private:
  void load();
  void store() const;
  std::vector<LibraryKernel> untried() const;
  void evaluate_kernels(const std::shared_ptr<Worker>& worker,
                        const std::vector<LibraryKernel>& kernels);

  Region region_;
  OpRequest terms_;
  Machine machine_;
  fs::path folder_;
  std::optional<OpInfo> op_;
  std::string refusal_;                        ///< Why no kernel can be verified on this op.
  std::map<std::string, RegionTrial> trials_;  ///< By the hash of the source.
};

}  // namespace hawkeye
