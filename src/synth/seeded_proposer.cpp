#include <algorithm>
#include <random>

#include "support/error.hpp"
#include "synth/proposer.hpp"

namespace hawkeye::synth {
namespace {

class SeededProposer : public Proposer {
 public:
  explicit SeededProposer(uint64_t seed) : random_(seed) {}

  Proposal next() override {
    Graph graph(draw_input());
    const auto length = pick<size_t>({1, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 5, 5});
    // A chain that has reduced everything away may have no step left that fits.
    for (int tries = 0; tries < 100 && graph.steps().size() < length; ++tries) try_step(graph);
    return {.graph = std::move(graph)};
  }

 private:
  /// Not a standard distribution, whose algorithm differs between C++ libraries.
  template <typename T>
  T pick(const std::vector<T>& choices) {
    return choices[random_() % choices.size()];
  }

  /// Some sizes are no multiple of a tile, so that kernels must mind their edges.
  Sizes draw_input() {
    const int rank = pick<int>({2, 3, 3, 4, 4});
    if (rank == 2) return {pick<int64_t>({512, 768, 1000, 1024, 2048, 4096})};
    if (rank == 3) return {pick<int64_t>({64, 128, 200, 256}), pick<int64_t>({64, 96, 128, 256})};
    const auto side = pick<int64_t>({28, 32, 48, 56});
    return {pick<int64_t>({16, 32, 64}), side, side};
  }

  void try_step(Graph& graph) {
    const auto family = pick<std::string>({"product", "product", "product", "convolution",
                                           "convolution", "norm", "norm", "reduction", "scan",
                                           "elementwise", "elementwise", "elementwise"});
    std::vector<const Operator*> fitting;
    for (const auto& op : operators()) {
      if (op.family == family && std::ranges::count(op.ranks, graph.output().size() + 1) > 0 &&
          may_follow(op, graph)) {
        fitting.push_back(&op);
      }
    }
    if (fitting.empty()) return;
    const Operator& op = *pick(fitting);
    Options options;
    for (const auto& [name, values] : op.options) options[name] = pick(values);
    try {
      graph.add(op, std::move(options));
    } catch (const Error&) {
      return;  // Its sizes do not fit here, so another is drawn.
    }
  }

  /// Two products or two norms in a row collapse into one by algebra, which teaches no kernel.
  static bool may_follow(const Operator& op, const Graph& graph) {
    if (graph.steps().empty()) return true;
    bool positive = false;
    for (const auto& step : graph.steps()) {
      positive = step.op->positive || (positive && step.op->keeps_sign);
    }
    if (op.needs_negatives && positive) return false;
    const Operator& before = *graph.steps().back().op;
    return op.family == "elementwise" ? op.name != before.name : op.family != before.family;
  }

  std::mt19937_64 random_;
};

}  // namespace

std::unique_ptr<Proposer> seeded_proposer(uint64_t seed) {
  return std::make_unique<SeededProposer>(seed);
}

}  // namespace hawkeye::synth
