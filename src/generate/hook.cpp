#include "generate/hook.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <ranges>

#include "support/text.hpp"

namespace hawkeye::generate {
namespace {

constexpr size_t kMostElements = 2000;

Division division_for(const Flow& flow) {
  const bool rounds = std::ranges::any_of(flow.values, [&](const Value& value) {
    if (value.users.empty()) return false;
    const bool narrows = value.op == "cast" && flow[value.inputs[0]].element().is_float &&
                         (!value.element().is_float || value.element().bytes == 1);
    return narrows || value.is({"round", "floor", "ceil", "trunc"});
  });
  return rounds ? Division::kExact : Division::kByReciprocal;
}

std::string word_for(const Value& value) {
  static const std::map<std::string, std::string> words = {
      {"add", "total"},    {"sub", "difference"}, {"mul", "scaled"}, {"div", "quotient"},
      {"where", "chosen"}, {"concat", "piece"},   {"neg", "negated"}};
  if (!value.name.empty()) return value.name;
  if (value.dtype == "bool") return "holds";
  return words.contains(value.op) ? words.at(value.op) : value.op;
}

}  // namespace

Hook::Hook(Cover& cover)
    : cover_(cover),
      flow_(cover.flow()),
      indexer_(terms_, flow_.ranges),
      division_(division_for(flow_)) {}

TermId Hook::element(NodeId id, const Coordinates& at) {
  if (at_partner_ && partners_.contains(id)) return partners_.at(id);
  if (given_.contains(id)) return given_.at(id);
  std::vector<int> key = {id};
  for (const Index& index : at) key.push_back(indexer_.term_of(index));
  if (const auto known = elements_.find(key); known != elements_.end()) return known->second;
  const Value& value = flow_[id];
  // Each shifted use of a value computes it again, and a chain of such uses doubles at every step.
  if (elements_.size() > kMostElements)
    value.decline("one hook would compute it at too many places");
  const TermId term =
      cover_.is_loaded(id) && !computed_.contains(id) ? from_memory(id, at) : compute(id, at);
  return elements_[key] = value.is_view() ? term : terms_.named(term, word_for(value));
}

TermId Hook::compute(NodeId id, const Coordinates& at) {
  const Value& value = flow_[id];
  if (value.is_view()) {
    return element(value.inputs[0], indexer_.through_view(value, flow_[value.inputs[0]].shape, at));
  }
  if (value.is_elementwise()) {
    std::vector<TermId> inputs;
    inputs.reserve(value.inputs.size());
    for (const NodeId input : value.inputs)
      inputs.push_back(element(input, broadcast(at, flow_[input].shape)));
    return compute_element(terms_, value, inputs, division_);
  }
  if (value.reduces()) {
    const auto term = reduce(value, at);
    return term ? *term : from_memory(id, at);
  }
  if (value.op == "iota") {
    const TermId term = indexer_.term_of(at[0]);
    places_[term] = at[0];
    return terms_.convert(term, kind_of(value));
  }
  if (value.is({"constant", "scalar"})) return constant(value);
  if (value.op == "concat") return concat(value, at);
  if (value.op == "gather") return gather(id, at);
  value.decline("no family computes it");
}

TermId Hook::constant(const Value& value) {
  const Kind kind = kind_of(value);
  if (value.op == "scalar") {
    const std::string_view type = kind == Kind::kFloat ? "float" : value.element().type;
    const std::string name = value.name;
    members_[name] = {std::string(type), fmt::format("static_cast<{}>(call->scalars[{}])", type,
                                                     value.attributes.at("index").get<int>())};
    return terms_.member(name, kind);
  }
  if (value.attributes.contains("size")) return terms_.convert(terms_.size(value.amount), kind);
  const Json& number = value.attributes.at("value");
  if (number.is_string()) return terms_.number(std::stod(number.get<std::string>()), kind);
  return terms_.number(number.is_boolean() ? number.get<bool>() : number.get<double>(), kind);
}

/// It needs x only once: at the partner's place.
TermId Hook::rotated_halves(const Value& value, const Rotation& rotation, const Coordinates& at) {
  const int axis = value.axis();
  const auto [which, within] = indexer_.divide(at[axis], rotation.half, rotation.half * 2);
  const TermId side = terms_.named(indexer_.term_of(which), "half");
  Coordinates partner = at;
  partner[axis] = Index::of(terms_.infix(side, "^", terms_.size(1)), 2) * rotation.half + within +
                  Index{.offset = rotation.start};
  at_partner_ = !at_partner_;
  const TermId other = terms_.named(element(rotation.x, partner), "partner");
  at_partner_ = !at_partner_;
  const auto signed_as = [&](NodeId piece) {
    return flow_[piece].op == "neg" ? terms_.prefix("-", other) : other;
  };
  return terms_.select(terms_.infix(side, "==", terms_.size(0)), signed_as(value.inputs[0]),
                       signed_as(value.inputs[1]));
}

/// Every piece is computed, at the nearest place that it has, and one is chosen.
TermId Hook::concat(const Value& value, const Coordinates& at) {
  if (const auto rotation = as_rotation(flow_, value)) return rotated_halves(value, *rotation, at);
  const int axis = value.axis();
  // Counting in the pieces' common unit keeps a run of columns in one of them.
  Size unit = flow_[value.inputs[0]].shape[axis];
  int64_t common = 0;
  for (const NodeId piece : value.inputs) {
    common = std::gcd(common, flow_[piece].shape[axis].constant().value_or(1));
    if (unit != flow_[piece].shape[axis]) unit = 0;
  }
  if (unit == 0) unit = common;
  const auto [units, within] = indexer_.divide(at[axis], unit, value.shape[axis]);
  const TermId place = terms_.named(indexer_.term_of(units), "part");

  Size end = *value.shape[axis].divided_by(unit);
  std::optional<TermId> chosen;
  for (const NodeId piece : value.inputs | std::views::reverse) {
    const Size length = *flow_[piece].shape[axis].divided_by(unit);
    const TermId from_start = terms_.infix(place, "-", terms_.size(end - length));
    Coordinates inside = at;
    inside[axis] =
        Index::of(terms_.math("place_in", {from_start, terms_.size(length)}), length) * unit +
        within;
    const TermId term = terms_.convert(element(piece, inside), kind_of(value));
    chosen =
        chosen ? terms_.select(terms_.infix(place, "<", terms_.size(end)), term, *chosen) : term;
    end = end - length;
  }
  return *chosen;
}

/// An index out of range is an error in PyTorch. Here it reads the nearest element.
TermId Hook::gather(NodeId id, const Coordinates& at) {
  const Value& value = flow_[id];
  const Size length = flow_[value.inputs[0]].shape[value.axis()];
  const TermId index = element(value.inputs[1], at);
  Coordinates source = at;
  if (places_.contains(index)) {
    source[value.axis()] = places_.at(index);
  } else if (terms_[index].varies != Varies::kNever && !computed_.contains(id) &&
             gathers_apart(id)) {
    return from_memory(id, at);
  } else {
    source[value.axis()] = Index::of(terms_.math("place_in", {index, terms_.size(length)}), length);
  }
  return element(value.inputs[0], source);
}

std::optional<TermId> Hook::reduce(const Value& /*value*/, const Coordinates& /*at*/) {
  return std::nullopt;
}

TermId Hook::from_memory(NodeId id, const Coordinates& at) {
  const Buffer buffer = cover_.need(id);
  reads_.insert(buffer.name);
  return terms_.named(load(buffer, flatten(at, flow_[id].shape)), buffer.name + " value");
}

TermId Hook::pointer(const Buffer& buffer, const Index& offset, bool written) {
  if (written || !members_.contains(buffer.name)) {
    members_[buffer.name] = {fmt::format("{}{}*", written ? "" : "const ", buffer.element->type),
                             buffer.name};
  }
  const TermId start = terms_.member(buffer.name, Kind::kOther);
  return terms_.named(terms_.infix(start, "+", indexer_.term_of(offset)), buffer.name + " start");
}

TermId Hook::is_wanted(const Buffer& buffer, int input) {
  const std::string name = "wants_" + buffer.name;
  members_[name] = {"bool", fmt::format("launches.wants({{{}}})", input)};
  return terms_.member(name, Kind::kBool);
}

TermId Hook::access(const std::string& format, const Buffer& buffer, std::vector<TermId> operands,
                    Varies varies) {
  return terms_.add({.form = Term::Form::kCall,
                     .text = format,
                     .operands = std::move(operands),
                     .kind = kind_of({.dtype = std::string(buffer.element->dtype)}),
                     .varies = varies});
}

Index Hook::take_varying(Index& place, Varies least) const {
  Index taken;
  std::erase_if(place.digits, [&](const Digit& digit) {
    if (indexer_.varies(digit) >= least) taken.digits.push_back(digit);
    return indexer_.varies(digit) >= least;
  });
  return taken;
}

TermId Hook::load(const Buffer& buffer, const Index& place) {
  Index steady = place;
  const TermId offset = indexer_.term_of(take_varying(steady, Varies::kByRun));
  return access("read({0})", buffer, {terms_.infix(pointer(buffer, steady), "+", offset)},
                Varies::kNever);
}

void Hook::add_function(Parts& parts, const std::string& head, TermId term, Body::Types types) {
  Body body(terms_, cover_.names(), {term}, types);
  body.add("return {0};", term);
  parts.functions.push_back(body.as_function(head));
  parts.roots.push_back(term);
}

Launch Hook::assemble(const Parts& parts) {
  std::set<std::string> used;
  for (const TermId id : reachable(terms_, parts.roots))
    used.insert(terms_[id].members.begin(), terms_[id].members.end());
  std::vector<std::string> lines = parts.constants;
  std::vector<std::string> fields;
  for (const auto& name : used) {
    const Member member = members_.contains(name) ? members_.at(name) : Member{"int64_t", name};
    lines.push_back(fmt::format("{} {};", member.type, name));
    fields.push_back(fmt::format(".{} = {}", name, member.initializer));
  }
  std::string data;
  for (const auto& line : lines) data += "  " + line + '\n';
  std::vector<std::string> sections = parts.functions;
  if (!data.empty()) sections.insert(sections.begin(), data);

  std::string kind = parts.family;
  kind[0] = static_cast<char>(std::toupper(kind[0]));
  const std::string name = cover_.names().type(parts.name, kind);
  const std::string body = sections.empty() ? "" : '\n' + join(sections, "\n");
  Launch launch{.family = parts.family,
                .hooks = fmt::format("struct {} : {} {{{}}};\n", name, parts.base, body),
                .reads = reads_,
                .tuning = parts.tuning,
                .tasks = {{name, fields, parts.problem}}};
  launch.statement = statement_of(launch);
  return launch;
}

void Hook::bound(Parts& parts, std::string_view noun, const Size& size) const {
  if (!cover_.chip().is_hopper()) return;
  parts.constants.push_back(
      fmt::format("static constexpr int64_t kFewest{0} = {1}, kMost{0} = {2};", noun,
                  flow_.ranges.lowest(size), flow_.ranges.highest(size)));
}

RunHook::RunHook(Cover& cover, const std::string& row, Size rows, Size width, int64_t run)
    : Hook(cover),
      rows_(std::move(rows)),
      width_(std::move(width)),
      run_(run),
      column_(terms_.coordinate("at.column", Varies::kByElement)),
      first_(terms_.coordinate("at.first", Varies::kByRun)),
      row_(Index::of(terms_.coordinate(row, Varies::kNever), rows_)) {
  indexer_.set_runs(column_, first_, run);
}

Coordinates RunHook::coordinates(const Sizes& shape) const {
  const bool is_full = product_of(shape) == rows_ * width_;
  return indexer_.unflatten(is_full ? row_ * width_ + Index::of(column_, width_) : row_, shape);
}

std::string RunHook::handover(const Buffer& buffer, const Size& rows, const Size& width) const {
  // Every block computes all of them. For more elements, that takes longer than a launch.
  constexpr int64_t kMostRows = 8;
  constexpr int64_t kMostHeld = 4096;
  const bool fits = width.constant() && buffer.element->bytes == 2 &&
                    flow_.ranges.highest(rows) <= kMostRows &&
                    flow_.ranges.highest(rows * width) <= kMostHeld;
  if (!fits || !cover_.chip().is_hopper() || flow_.gives_gradients()) return "";
  return fmt::format("{} {} {}", buffer.name, rows.text(), width.text());
}

TermId RunHook::load(const Buffer& buffer, const Index& place) {
  Index steady = place;
  const Index by_element = take_varying(steady, Varies::kByElement);
  if (by_element.digits.size() != 1) return Hook::load(buffer, place);
  Digit low = by_element.digits[0];
  const auto fills_runs = [&](const Size& size) { return flow_.ranges.divisor(size) % run_ == 0; };
  const auto is_aligned = [&](const Digit& digit) { return fills_runs(digit.stride); };
  if (low.variable != column_ || low.divisor != 1 || low.stride != 1 ||
      !(low.leading || fills_runs(low.extent)) ||
      !(cover_.on_cpu() ||
        (fills_runs(steady.offset) && std::ranges::all_of(steady.digits, is_aligned)))) {
    return Hook::load(buffer, place);
  }
  const Index by_run = take_varying(steady, Varies::kByRun);
  if (by_run.digits.empty() && low.leading) {
    return access("at.load({0})", buffer, {pointer(buffer, steady)}, Varies::kByElement);
  }
  low.variable = first_;
  const TermId offset =
      terms_.infix(indexer_.term_of(by_run), "+", indexer_.term_of({.digits = {low}}));
  return access("at.load({0}, {1})", buffer, {pointer(buffer, steady), offset}, Varies::kByElement);
}

}  // namespace hawkeye::generate
