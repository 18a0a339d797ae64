#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "model/model.hpp"
#include "synth/graph.hpp"

namespace hawkeye::synth {

struct Proposal {
  std::optional<Graph> graph;
  std::string fault;  ///< Why there is no graph.
};

/// A source of graphs. Not for several threads at once.
class Proposer {
 public:
  virtual ~Proposer() = default;
  virtual Proposal next() = 0;
  virtual Usage usage() const { return {}; }
};

/// The same seed gives the same graphs on every machine.
std::unique_ptr<Proposer> seeded_proposer(uint64_t seed);

/// Throws as Model's constructor and Model::check do.
std::unique_ptr<Proposer> model_proposer(const ModelSettings& settings);

}  // namespace hawkeye::synth
