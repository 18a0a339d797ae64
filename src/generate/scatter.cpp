#include "generate/scatter.hpp"

#include <algorithm>
#include <map>

#include "generate/families.hpp"

namespace hawkeye::generate {
namespace {

NodeId source_of(const Value& scatter) { return scatter.inputs.back(); }

/// The source's axes are the target's that have no index, with the indices' own axes among them.
struct Indexing {
  std::map<int, NodeId> indices;  ///< By the target's axis.
  Sizes picks;                    ///< The shape that they broadcast to.
  int first_pick = 0;             ///< Where that begins in `written`.
  Sizes written;

  Indexing(const Flow& flow, const Value& scatter) {
    if (scatter.op == "aten.index_copy") {
      const int axis = scatter.attributes.at("dim");
      indices[axis < 0 ? axis + scatter.rank() : axis] = scatter.input_for("index");
    }
    for (int axis = 0; axis < scatter.rank(); ++axis) {
      const NodeId index = scatter.input_for("indices." + std::to_string(axis));
      if (index >= 0) indices[axis] = index;
      if (!indices.contains(axis)) written.push_back(scatter.shape[axis]);
    }
    for (const auto& [axis, index] : indices) add_to_picks(flow[index].shape);
    const int first = indices.begin()->first;
    if (indices.rbegin()->first - first + 1 == std::ssize(indices)) first_pick = first;
    written.insert(written.begin() + first_pick, picks.begin(), picks.end());
  }

  void add_to_picks(const Sizes& shape) {
    if (shape.size() > picks.size()) picks.insert(picks.begin(), shape.size() - picks.size(), 1);
    for (size_t i = 1; i <= shape.size(); ++i) {
      if (shape[shape.size() - i] != 1) picks[picks.size() - i] = shape[shape.size() - i];
    }
  }
};

/// The coordinates in `view` of the element `at` of what it reshapes and permutes, `id`.
Coordinates in_view(const Indexer& indexer, const Flow& flow, NodeId view, NodeId id,
                    const Coordinates& at) {
  if (view == id) return at;
  const Value& value = flow[view];
  const Coordinates inner = in_view(indexer, flow, value.inputs[0], id, at);
  if (value.op == "reshape")
    return indexer.through_view({.op = "reshape", .shape = flow[value.inputs[0]].shape},
                                value.shape, inner);
  Coordinates permuted;
  for (const int axis : value.attributes.at("order")) permuted.push_back(inner[axis]);
  return permuted;
}

}  // namespace

void check_scatter(const Flow& flow, const Value& scatter) {
  const Value& target = flow[scatter.inputs[0]];
  const auto is_its_update = [&](NodeId user) {
    return flow[user].op == "update" &&
           flow[user].attributes.at("index") == target.attributes.at("index");
  };
  if (target.op != "input" || target.users.size() != 1 ||
      std::ranges::none_of(scatter.users, is_its_update))
    scatter.decline(
        "the families write by indices only once, in place, to a whole input that nothing read "
        "before");
  const Indexing indexing(flow, scatter);
  const Value& source = flow[source_of(scatter)];
  const auto is_mask = [&](const auto& each) { return flow[each.second].element().bytes == 1; };
  if (scatter.attributes.value("accumulate", false) ||
      std::ranges::any_of(indexing.indices, is_mask) ||
      indexing.indices.contains(scatter.rank() - 1) ||
      source.elements() != product_of(indexing.written) || source.rank() == 0 ||
      source.shape.back() != scatter.shape.back() || source.dtype != scatter.dtype) {
    scatter.decline(
        "the families write by indices only whole rows, each given once, and add nothing up");
  }
}

/// On Hopper, a product writes its only result straight to the scatter's places, if nothing else
/// wants it. Otherwise the rows family does.
Result Cover::scattered(NodeId scatter, const Buffer& target) const {
  const NodeId source = source_of(flow_[scatter]);
  Result by_rows{.value = source, .buffer = target, .scatter = scatter};
  const Size width = flow_[source].shape.back();
  for (NodeId id = source; flow_[id].users.size() == 1; id = flow_[id].inputs[0]) {
    const Value& value = flow_[id];
    Result by_product{.value = id, .buffer = target, .scatter = scatter};
    if (is_placed_by_product(by_product)) return by_product;
    const bool keeps_rows =
        value.op == "permute" && value.attributes.at("order").back() == value.rank() - 1;
    if (!keeps_rows && value.op != "reshape") break;
    if (!flow_[value.inputs[0]].shape.back().divided_by(width)) break;
  }
  return by_rows;
}

bool Cover::is_placed_by_product(const Result& result) const {
  const Value& value = flow_[result.value];
  if (!chip_.is_hopper() || !fused_.contains(result.value) || value.users.size() > 1) return false;
  const Fused& fused = fused_.at(result.value);
  const Value& head = flow_[fused.heads[0]];
  const Size width = flow_[*result.scatter].shape.back();
  return head.op == "product" && fused.results.size() == 1 && !fused.reduces &&
         flow_.ranges.divisor(width) % 8 == 0 && head.shape.back().divided_by(width);
}

void Cover::add_scatter(NodeId id) {
  const auto place = std::ranges::find(pending_, id, &Result::scatter);
  if (is_placed_by_product(*place)) {
    add_fused(fused_.at(place->value));
    return;
  }
  const Result result = std::move(*place);
  pending_.erase(place);
  auto space = reduction_space(*this, result.value);
  if (space && space->width != flow_[id].shape.back()) space.reset();
  add(launch_rows(*this, {result}, space), {result});
}

Index scattered_place(Hook& hook, Terms& terms, const Indexer& indexer, const Flow& flow,
                      const Result& result, Coordinates at) {
  const Value& scatter = flow[result.scatter.value()];
  const Indexing indexing(flow, scatter);
  const NodeId source = source_of(scatter);
  at = indexer.through_view({.op = "reshape", .shape = flow[source].shape}, indexing.written,
                            in_view(indexer, flow, source, result.value, at));
  const auto first = at.begin() + indexing.first_pick;
  const Coordinates pick(first, first + std::ssize(indexing.picks));
  at.erase(first, first + std::ssize(pick));
  for (const auto& [axis, id] : indexing.indices) {
    const TermId length = terms.size(scatter.shape[axis]);
    TermId index = hook.element(id, broadcast(pick, flow[id].shape));
    if (scatter.op == "aten.index_put")  // Python's indices may count from the end.
      index = terms.select(terms.infix(index, "<", terms.size(0)), terms.infix(index, "+", length),
                           index);
    at.insert(at.begin() + axis,
              Index::of(terms.math("checked_place", {index, length}), scatter.shape[axis]));
  }
  return flatten(at, scatter.shape);
}

}  // namespace hawkeye::generate
