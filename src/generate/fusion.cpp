#include "generate/fusion.hpp"

#include <algorithm>
#include <optional>
#include <set>

#include "generate/rotation.hpp"

namespace hawkeye::generate {
namespace {

constexpr size_t kMostProductResults = 3, kMostSharing = 4;

/// Finds what a product's epilogue computes.
class Epilogue {
 public:
  /// It takes all that works element by element on the sums and on what is ready before them.
  Epilogue(const Flow& flow, const std::vector<NodeId>& ancestors, std::vector<NodeId> heads,
           bool has_partners = false)
      : flow_(flow), heads_(std::move(heads)), inside_(heads_.begin(), heads_.end()) {
    const Size elements = flow[heads_[0]].elements();
    for (NodeId id = heads_[0]; id < flow.size(); ++id) {
      const Value& value = flow[id];
      const auto is_inside = [&](NodeId input) { return inside_.contains(input); };
      const auto is_ready = [&](NodeId input) {
        return is_inside(input) || ancestors[input] < heads_[0];
      };
      if ((value.is_elementwise() || value.op == "reshape") && !value.users.empty() &&
          value.elements() == elements && std::ranges::any_of(value.inputs, is_inside) &&
          std::ranges::all_of(value.inputs, is_ready)) {
        inside_.insert(id);
      }
      if (has_partners && !value.users.empty()) take_if_rotation(id);
    }
  }

  bool combines_heads() const {
    std::map<NodeId, int> sources = {{heads_.front(), 1}, {heads_.back(), 2}};  // As bits.
    for (const NodeId id : inside_) {
      for (const NodeId input : flow_[id].inputs) sources[id] |= sources[input];
      if (sources[id] == 3) return true;
    }
    return false;
  }

  Fused launch() const {
    if (const auto reductions = row_reductions()) return {heads_, *reductions, true};
    // The rest is left to the rows family from wherever the fewest bytes cross over.
    Fused best{heads_, heads_};
    int least = 1 << 20;
    for (const NodeId last : inside_) {
      if (last < heads_.back()) continue;
      const auto results = needed_outside(last);
      const auto bytes = bytes_to_pass_on(results, last);
      if (bytes && *bytes <= least) std::tie(least, best.results) = std::tie(*bytes, results);
    }
    const auto is_taken = [&](const auto& piece) { return piece.second <= best.results.back(); };
    if (std::ranges::any_of(pieces_, is_taken)) best.partner = partner_;
    return best;
  }

 private:
  /// One whose halves are a distance apart that kPartner of product/hooks.h can be.
  void take_if_rotation(NodeId id) {
    const Value& value = flow_[id];
    const auto rotation = as_rotation(flow_, value);
    if (!rotation || !inside_.contains(rotation->x) || flow_[rotation->x].shape != value.shape ||
        value.axis() != value.rank() - 1) {
      return;
    }
    const int64_t half = rotation->half.constant().value_or(0);
    if ((half != 16 && half != 32 && half != 64) || (partner_ != 0 && partner_ != half) ||
        flow_.ranges.divisor(flow_[heads_[0]].shape.back()) % (2 * half) != 0) {
      return;
    }
    std::map<NodeId, NodeId> pieces;
    for (const NodeId input : value.inputs) {
      for (NodeId piece = input; piece != rotation->x; piece = flow_[piece].inputs[0]) {
        if (flow_[piece].users.size() != 1) return;
        pieces[piece] = id;
      }
    }
    pieces_.merge(pieces);
    inside_.insert(id);
    partner_ = static_cast<int>(half);
  }

  bool is_outside(NodeId id, NodeId last) const {
    if (pieces_.contains(id)) id = pieces_.at(id);
    return id > last || !inside_.contains(id);
  }

  std::vector<NodeId> needed_outside(NodeId last) const {
    std::vector<NodeId> results;
    for (const NodeId id : inside_) {
      const auto leaves = [&](NodeId user) { return is_outside(user, last); };
      if (id <= last && std::ranges::any_of(flow_[id].users, leaves)) results.push_back(id);
    }
    // One buffer serves a value and its reshapes.
    const auto is_stored_already = [&, all = results](NodeId id) {
      while (flow_[id].op == "reshape") {
        id = flow_[id].inputs[0];
        if (std::ranges::count(all, id) > 0) return true;
      }
      return false;
    };
    std::erase_if(results, is_stored_already);
    return results;
  }

  /// No epilogue could have taken its place, so it costs nothing that the epilogue stops there.
  bool reads_memory_anyway(NodeId id) const {
    const Value& value = flow_[id];
    if (value.op == "output") return true;
    if (!flow_.gives_gradients()) return false;
    const auto also_does = [&](NodeId user) { return reads_memory_anyway(user); };
    if (value.is_view() && !inside_.contains(id))
      return std::ranges::all_of(value.users, also_does);
    return value.is_heavy() || value.op == "column_sum";
  }

  /// For each element. None if the family cannot store these.
  std::optional<int> bytes_to_pass_on(const std::vector<NodeId>& results, NodeId last) const {
    if (results.size() > kMostProductResults) return std::nullopt;
    int bytes = 0;
    for (const NodeId id : results) {
      const Element& element = flow_[id].element();
      if (!element.is_float) return std::nullopt;
      const auto goes_on = [&](NodeId user) {
        return is_outside(user, last) && !reads_memory_anyway(user);
      };
      if (std::ranges::any_of(flow_[id].users, goes_on)) bytes += element.bytes;
    }
    return bytes;
  }

  bool takes_one_of_each_row(const Value& value) const {
    const Value& product = flow_[heads_[0]];
    const Size width = product.shape.back();
    if (value.elements() * width != product.elements() || !value.element().is_float) return false;
    if (value.is({"sum", "mean", "amax", "logsumexp"})) return flow_.reduced_width(value) == width;
    return value.op == "gather" && value.axis() == value.rank() - 1 && value.shape.back() == 1 &&
           flow_[value.inputs[0]].shape.back() == width && !inside_.contains(value.inputs[1]);
  }

  std::optional<std::vector<NodeId>> row_reductions() const {
    std::set<NodeId> users;
    for (const NodeId id : inside_) {
      for (const NodeId user : flow_[id].users) {
        if (inside_.contains(user)) continue;
        if (flow_[user].is({"output", "update"}) || !takes_one_of_each_row(flow_[user]))
          return std::nullopt;
        users.insert(user);
      }
    }
    if (users.size() > kMostProductResults) return std::nullopt;
    return std::vector(users.begin(), users.end());
  }

  const Flow& flow_;
  std::vector<NodeId> heads_;
  std::set<NodeId> inside_;
  std::map<NodeId, NodeId> pieces_;  ///< Of the rotations inside, each with its concat.
  int partner_ = 0;
};

/// A later product of the same `a`, if the two give one result together, as a gate and its value
/// do.
std::optional<Fused> with_twin(const Flow& flow, const std::vector<NodeId>& ancestors, NodeId id) {
  const Value& first = flow[id];
  for (const NodeId other : flow[first.inputs[0]].users) {
    const Value& second = flow[other];
    if (other <= id || second.op != "product" || second.inputs[0] != first.inputs[0] ||
        flow[second.inputs[1]].shape != flow[first.inputs[1]].shape ||
        ancestors[second.inputs[1]] >= id) {
      continue;
    }
    const Epilogue epilogue(flow, ancestors, {id, other});
    if (epilogue.combines_heads()) return epilogue.launch();
  }
  return std::nullopt;
}

/// Attention writes its heads in the order that its only user wants.
NodeId with_layout(const Flow& flow, NodeId id) {
  auto users = flow[id].users;
  std::erase_if(users, [&](NodeId user) { return flow[user].op == "attention_logsumexp"; });
  const bool follows = users.size() == 1 && flow[users[0]].op == "permute" &&
                       flow[users[0]].attributes.at("order").back() == 3;
  return follows ? users[0] : id;
}

Fused attention_launch(const Flow& flow, NodeId id) {
  const bool is_forward = flow[id].op == "attention";
  Fused fused{{id}, {with_layout(flow, id)}};
  for (const NodeId other : flow[is_forward ? id : flow[id].input_for("logsumexp")].users) {
    if (other == id || flow[other].op != (is_forward ? "attention_logsumexp" : flow[id].op))
      continue;
    fused.heads.push_back(other);
    fused.results.push_back(is_forward ? other : with_layout(flow, other));
  }
  return fused;
}

Fused scan_launch(const Flow& flow, NodeId id) {
  Fused fused{{id}, {id}};
  std::ranges::copy_if(flow[id].users, std::back_inserter(fused.results),
                       [&](NodeId user) { return flow[user].op == "scan_state"; });
  return fused;
}

/// Whether all that a product and its epilogue read is ready before `first`.
bool is_ready_before(const Flow& flow, const std::vector<NodeId>& ancestors, const Fused& fused,
                     NodeId first) {
  std::set<NodeId> needed(fused.results.begin(), fused.results.end());
  for (NodeId id = *needed.rbegin(); id >= 0; --id) {
    if (!needed.contains(id) || ancestors[id] < first) continue;
    if (ancestors[id] != fused.heads[0]) return false;
    needed.insert(flow[id].inputs.begin(), flow[id].inputs.end());
  }
  return true;
}

}  // namespace

std::vector<NodeId> last_heavy_ancestors(const Flow& flow) {
  std::vector<NodeId> ancestors(flow.size(), -1);
  for (NodeId id = 0; id < flow.size(); ++id) {
    for (const NodeId input : flow[id].inputs)
      ancestors[id] = std::max(ancestors[id], ancestors[input]);
    if (flow[id].is_heavy()) ancestors[id] = id;
  }
  return ancestors;
}

std::vector<Fused> fuse(const Flow& flow, const Chip& chip) {
  const auto ancestors = last_heavy_ancestors(flow);
  std::vector<Fused> launches;
  std::set<NodeId> taken;
  for (NodeId id = 0; id < flow.size(); ++id) {
    if (!flow[id].is_heavy() || flow[id].users.empty() || taken.contains(id)) continue;
    if (flow[id].op == "scan") {
      launches.push_back(scan_launch(flow, id));
    } else if (flow[id].op != "product") {
      launches.push_back(attention_launch(flow, id));
      taken.insert(launches.back().heads.begin(), launches.back().heads.end());
    } else if (const auto both = with_twin(flow, ancestors, id);
               both && taken.insert(both->heads[1]).second) {
      launches.push_back(*both);
    } else {
      launches.push_back(Epilogue(flow, ancestors, {id}, chip.is_hopper()).launch());
    }
  }
  return launches;
}

std::vector<std::vector<Fused>> sharing_an_input(const Flow& flow, const std::vector<Fused>& all) {
  const auto ancestors = last_heavy_ancestors(flow);
  std::vector<std::vector<Fused>> groups;
  for (const Fused& fused : all) {
    const Value& head = flow[fused.heads[0]];
    if (head.op != "product" || fused.heads.size() > 1 || fused.reduces) continue;
    const auto group = std::ranges::find_if(groups, [&](const std::vector<Fused>& earlier) {
      const NodeId first = earlier[0].heads[0];
      const auto agrees = [&](const Fused& other) {
        return fused.partner == 0 || other.partner == 0 || other.partner == fused.partner;
      };
      return earlier.size() < kMostSharing && std::ranges::all_of(earlier, agrees) &&
             flow[first].inputs[0] == head.inputs[0] &&
             is_ready_before(flow, ancestors, fused, first);
    });
    if (group == groups.end()) {
      groups.push_back({fused});
    } else {
      group->push_back(fused);
    }
  }
  std::erase_if(groups, [](const std::vector<Fused>& group) { return group.size() == 1; });
  return groups;
}

}  // namespace hawkeye::generate
