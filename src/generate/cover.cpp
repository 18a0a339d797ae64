#include "generate/cover.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "generate/families.hpp"

namespace hawkeye::generate {
namespace {

/// Of an `input` or an `output`.
std::string pointer_to(const Value& end, std::string_view type) {
  const int index = end.attributes.at("index");
  if (end.home == Home::kSaved)
    return fmt::format("launches.saved<{}>({})", type, end.elements().text());
  if (end.home == Home::kIn || end.home == Home::kOut)
    return fmt::format("data<{}>(call->{}[{}])", type, end.home == Home::kIn ? "in" : "out", index);
  return fmt::format("launches.{}<{}>({})", end.home == Home::kUpstream ? "upstream" : "gradient",
                     type, index);
}

}  // namespace

std::string Strided::address() const {
  return offset == 0 ? buffer.name : buffer.name + " + " + offset.text();
}

Cover::Cover(const Flow& flow, Names names, const Chip& chip)
    : flow_(flow), names_(std::move(names)), chip_(chip), stages_(last_heavy_ancestors(flow)) {
  const auto all = fuse(flow, chip);
  for (const Fused& fused : all) {
    for (const NodeId result : fused.results) fused_[result] = fused;
    siblings_[fused.heads[0]] = {fused};
  }
  if (!chip.is_hopper()) return;
  for (const auto& group : sharing_an_input(flow, all)) {
    for (const Fused& fused : group) siblings_[fused.heads[0]] = group;
  }
}

Buffer Cover::argument(const Value& end, bool written) {
  const bool is_result = end.op == "output" && end.home == Home::kOut;
  Buffer buffer{names_.variable(is_result ? "out" : end.name), &end.element()};
  buffer.is_saved = end.home == Home::kSaved;
  pointers_.push_back(fmt::format("{}auto* {} = {};", written ? "" : "const ", buffer.name,
                                  pointer_to(end, buffer.element->type)));
  if (end.home == Home::kGradient) gradients_[end.attributes.at("index")] = buffer.name;
  return buffer;
}

Buffer Cover::scratch(NodeId id) {
  const Value& value = flow_[id];
  // Reductions are few, and go on in the type that they were summed in.
  const bool is_partial = value.is_reduction() || (fused_.contains(id) && fused_.at(id).reduces);
  const Element& element = is_partial && value.element().is_float
                               ? Value{.dtype = "float32"}.element()
                               : value.element();
  Buffer buffer{names_.variable(value.name.empty() ? value.op + " result" : value.name), &element,
                true};
  pointers_.push_back(fmt::format("auto* {} = launches.buffer<{}>({});", buffer.name, element.type,
                                  value.elements().text()));
  return buffer;
}

NodeId Cover::before_reshapes(NodeId id) const {
  while (flow_[id].op == "reshape" && !is_loaded(id)) id = flow_[id].inputs[0];
  return id;
}

void Cover::cover_results(Updates updates) {
  std::map<int, Buffer> updated;
  std::vector<Result> copies;
  for (NodeId id = 0; id < flow_.size(); ++id) {
    const Value& value = flow_[id];
    if (!value.is({"input", "output", "update"})) continue;
    const int index = value.attributes.at("index");
    if (value.op == "input") {
      const bool written = std::ranges::any_of(flow_.values, [&](const Value& other) {
        return other.op == "update" && other.attributes.at("index") == index;
      });
      if (value.users.empty() && !written && value.home != Home::kSaved) continue;
      updated[index] = stored_[id] = argument(value, written);
    } else if (value.op == "output") {
      Result output{before_reshapes(value.inputs[0]), argument(value, true)};
      const bool is_held = flow_[output.value].home == Home::kUpstream ||
                           std::ranges::count(pending_, output.value, &Result::value) > 0;
      if (value.home == Home::kGradient && is_held && !awaits_column_sum(output.value))
        output.spare_of = index;
      pending_.push_back(output);
    } else if (flow_[value.inputs[0]].is_scatter()) {
      pending_.push_back(scattered(value.inputs[0], updated.at(index)));
    } else {
      const Result update{before_reshapes(value.inputs[0]), updated.at(index), true};
      (updates == Updates::kInPlace ? pending_ : copies).push_back(update);
    }
  }
  for (const Result& copy : copies) pending_.push_back({copy.value, scratch(copy.value)});
  if (flow_.gives_gradients()) plan_operands();

  // A column sum waits for a launch that passes over its rows anyway.
  std::ranges::sort(pending_, {}, [&](const Result& result) {
    return std::tuple(result.in_place, awaits_column_sum(result.value), stages_[result.value],
                      result.spare_of, result.buffer.name);
  });
  while (!pending_.empty()) {
    const Result next = pending_.front();
    if (next.scatter || awaits_fused(next.value)) {
      need(next.scatter.value_or(next.value));
    } else {
      pending_.erase(pending_.begin());
      add_rows(next);
    }
  }
  for (const Result& copy : copies) add_rows(copy);
}

/// The gradients that products will ask for one by one can then share a launch.
void Cover::plan_operands() {
  for (const Value& value : flow_.values) {
    if (value.op != "product" || value.users.empty()) continue;
    for (NodeId id : value.operands()) {
      const NodeId matrix = before_reshapes(flow_[id].is_transpose() ? flow_[id].inputs[0] : id);
      while (flow_[id].is_view() && !is_loaded(id)) id = flow_[id].inputs[0];
      if (is_loaded(id)) continue;
      if (flow_[matrix].op == "permute") id = matrix;  // Such as heads that become columns.
      if (std::ranges::count(pending_, id, &Result::value) == 0)
        pending_.push_back({id, scratch(id)});
    }
  }
}

bool Cover::is_loaded(NodeId id) const {
  return stored_.contains(id) || fused_.contains(id) || awaits_column_sum(id) ||
         flow_[id].is_scatter();
}

bool Cover::awaits_column_sum(NodeId id) const {
  return flow_[id].op == "column_sum" && !stored_.contains(id);
}

bool Cover::awaits_fused(NodeId id) const { return fused_.contains(id) && !stored_.contains(id); }

/// A result of the op goes straight to its output.
Result Cover::result_for(NodeId id) {
  const bool needs_floats = fused_.contains(id) && fused_.at(id).reduces;
  const auto output = std::ranges::find_if(pending_, [&](const Result& result) {
    return result.value == id && !result.in_place && !result.spare_of &&
           (!result.scatter || is_placed_by_product(result)) &&
           (!needs_floats || result.buffer.element->dtype == "float32");
  });
  if (output == pending_.end()) return {id, scratch(id)};
  Result result = *output;
  pending_.erase(output);
  return result;
}

Buffer Cover::need(NodeId id) {
  id = before_reshapes(id);
  if (!stored_.contains(id)) {
    ++depth_;
    if (flow_[id].is_scatter()) {
      add_scatter(id);
    } else {
      fused_.contains(id) ? add_fused(fused_.at(id)) : add_rows(result_for(id));
    }
    --depth_;
  }
  return stored_.at(id);
}

std::optional<Strided> Cover::view_of(NodeId id, const std::vector<int>& groups) {
  Terms terms;
  const Indexer indexer(terms, flow_.ranges);
  std::vector<TermId> variables;
  Coordinates at;
  for (const int length : groups) {
    const auto sizes = std::span(flow_[id].shape).subspan(at.size(), length);
    variables.push_back(terms.coordinate(std::to_string(variables.size()), Varies::kNever));
    const auto group = indexer.unflatten(Index::of(variables.back(), product_of(sizes)), sizes);
    at.insert(at.end(), group.begin(), group.end());
  }
  for (; flow_[id].is_view() && !is_loaded(id); id = flow_[id].inputs[0]) {
    at = indexer.through_view(flow_[id], flow_[flow_[id].inputs[0]].shape, at);
  }
  const Index place = flatten(at, flow_[id].shape);
  Strided view{.offset = place.offset, .strides = Sizes(groups.size(), 0)};
  for (const Digit& digit : place.digits) {
    const auto group = std::ranges::find(variables, digit.variable);
    if (group == variables.end() || !digit.is_whole()) return std::nullopt;
    view.strides[group - variables.begin()] = digit.stride;
  }
  view.buffer = need(id);
  return view;
}

Strided Cover::need_strided(NodeId id, const std::vector<int>& groups,
                            const std::function<bool(const Strided&)>& suits) {
  auto view = view_of(id, groups);
  if (view && view->buffer.element == &flow_[id].element() && suits(*view)) return *view;
  // One copy serves a matrix and its transpose.
  if (flow_.gives_gradients() && flow_[id].is_transpose()) {
    need(flow_[id].inputs[0]);
    view = view_of(id, groups);
    if (view && view->buffer.element == &flow_[id].element() && suits(*view)) return *view;
  }
  if (flow_[id].is_view()) {
    ++depth_;
    add_rows({id, scratch(id)});
    --depth_;
  }
  view = view_of(id, groups);
  if (!view || view->buffer.element != &flow_[id].element() || !suits(*view)) {
    flow_[id].decline("a main loop needs each row of this operand to be a multiple of 16 bytes");
  }
  return *view;
}

void Cover::add_fused(const Fused& fused) {
  std::vector<std::pair<Launch, std::vector<Result>>> launches;
  for (const Fused& sibling : siblings_.at(fused.heads[0])) {
    std::vector<Result> results;
    results.reserve(sibling.results.size());
    for (const NodeId id : sibling.results) results.push_back(result_for(id));
    const std::string& op = flow_[sibling.heads[0]].op;
    const auto print = op == "product" ? launch_product
                       : op == "scan"  ? launch_scan
                                       : launch_attention;
    const Launch launch = print(*this, sibling, results);
    const auto partner = std::ranges::find_if(
        launches, [&](const auto& other) { return other.first.common == launch.common; });
    if (partner == launches.end()) {
      launches.emplace_back(launch, results);
    } else {
      join_launch(partner->first, launch);
      partner->second.insert(partner->second.end(), results.begin(), results.end());
    }
  }
  for (auto& [launch, results] : launches) add(std::move(launch), results);
}

void Cover::absorb_prologues() {
  for (size_t i = launches_.size(); i-- > 1;) {
    Launch& product = launches_[i];
    const Launch& rows = launches_[i - 1];
    if (product.family != "product" || rows.family != "rows" || rows.handover.empty() ||
        rows.handover != product.handover) {
      continue;
    }
    const std::string buffer = *rows.writes.begin();
    const auto reads_it = [&](const Launch& launch) { return launch.reads.contains(buffer); };
    if (std::ranges::count_if(launches_, reads_it) > 1) continue;
    absorb_prologue(product, rows);
    const auto is_it = [&](const auto& each) { return each.second.name == buffer; };
    const Element& element = *std::ranges::find_if(stored_, is_it)->second.element;
    for (std::string& pointer : pointers_) {
      if (pointer.starts_with("auto* " + buffer + " = "))
        pointer = fmt::format("{}* {} = nullptr;  // It stays on the chip.", element.type, buffer);
    }
    launches_.erase(launches_.begin() + static_cast<ptrdiff_t>(--i));
  }
}

/// Results of the op that are ready as early, and have the same rows, join the launch.
void Cover::add_rows(Result first) {
  auto space = reduction_space(*this, first.value);
  std::vector<Result> results = {std::move(first)};
  for (auto other = pending_.begin(); other != pending_.end();) {
    const auto own = reduction_space(*this, other->value);
    const auto shared = space ? space : own;
    results.push_back(*other);
    if (other->scatter || awaits_fused(other->value) || (own && own != shared) ||
        stages_[other->value] != stages_[results[0].value] || (other->in_place && depth_ > 0) ||
        !share_a_launch(*this, results, shared)) {
      results.pop_back();
      ++other;
      continue;
    }
    space = shared;
    other = pending_.erase(other);
  }
  add(launch_rows(*this, results, space), results);
}

void Cover::add(Launch launch, const std::vector<Result>& results) {
  for (const auto& name : launch.reads) {
    if (overwritten_.contains(name)) throw Overwritten{};
  }
  for (const Result& result : results) {
    launch.writes.insert(result.buffer.name);
    if (result.in_place) {
      overwritten_.insert(result.buffer.name);
    } else if (result.scatter) {
      stored_[*result.scatter] = result.buffer;
    } else if (!result.spare_of &&
               (flow_[result.value].op != "input" || !flow_.gives_gradients())) {
      stored_[result.value] = result.buffer;
    }
  }
  launches_.push_back(std::move(launch));
}

}  // namespace hawkeye::generate
