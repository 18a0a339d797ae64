#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <ranges>

#include "generate/families.hpp"
#include "generate/hook.hpp"
#include "generate/scatter.hpp"

namespace hawkeye::generate {
namespace {

constexpr int64_t kWidestRow = 1 << 30;
constexpr int64_t kExactCounts = 1 << 24;  // A float holds every integer up to here.
constexpr int64_t kShortestCpuRun = 8;
constexpr size_t kMostRowResults = 4, kMostColumnSums = 3;
/// On a GPU, the column sums of a wider row would not fit the registers beside its reductions.
constexpr int64_t kWidestSummedRow = 8192;

/// The value whose elements a launch computes for this result.
NodeId worked_on(const Cover& cover, NodeId id) {
  return cover.awaits_column_sum(id) ? cover.flow()[id].inputs[0] : id;
}

std::optional<RowSpace> summed_space(const Cover& cover, const std::vector<Result>& results) {
  for (const Result& result : results) {
    if (cover.awaits_column_sum(result.value)) return column_space(cover.flow(), result.value);
  }
  return std::nullopt;
}

/// The values that a hook computes on its way to this one, and those that it loads; last first.
std::set<NodeId, std::greater<>> cone_of(const Cover& cover, NodeId id) {
  std::set<NodeId, std::greater<>> cone = {id};
  for (const NodeId each : cone) {
    if (!cover.is_loaded(each))
      cone.insert(cover.flow()[each].inputs.begin(), cover.flow()[each].inputs.end());
  }
  return cone;
}

/// Whether it joins several reductions of the same rows, as a cosine does, and nothing else wants
/// them. One launch then computes it whole, where each reduction would have its own.
bool joins_reductions(const Cover& cover, NodeId id) {
  const Flow& flow = cover.flow();
  const auto space = reduction_space(cover, id);
  if (!space || space->rows != flow[id].elements()) return false;
  const auto cone = cone_of(cover, id);
  std::set<NodeId> joining;
  int reductions = 0;
  for (const NodeId each : cone | std::views::reverse) {
    const Value& value = flow[each];
    if (cover.is_loaded(each) || value.elements() != space->rows) continue;
    const bool starts = value.is_reduction() && reduction_space(cover, each) == space;
    const auto joins = [&](NodeId input) { return joining.contains(input); };
    if (!starts && std::ranges::none_of(value.inputs, joins)) continue;
    const auto is_inside = [&](NodeId user) { return cone.contains(user); };
    if (each != id && !std::ranges::all_of(value.users, is_inside)) return false;
    joining.insert(each);
    reductions += starts;
  }
  return reductions > 1;
}

/// After the op's own word for its work, or else for the most telling step of it.
std::string title_of(const Cover& cover, NodeId id) {
  for (const NodeId each : cone_of(cover, id)) {
    const Value& value = cover.flow()[each];
    const bool is_function =
        value.is_elementwise() && value.inputs.size() == 1 && !value.is({"cast", "neg", "not"});
    if (cover.is_loaded(each) || !(value.reduces() || is_function)) continue;
    return value.name.empty() ? value.op : value.name;
  }
  return "elementwise";
}

/// With no reduction, a row is the last axis, or more of them if that is short or badly aligned.
RowSpace free_space(const Cover& cover, const Value& value) {
  const SizeRanges& ranges = cover.flow().ranges;
  Size width = 1;
  for (int axis = value.rank() - 1; axis >= 0; --axis) {
    const bool is_enough =
        cover.on_cpu() ? ranges.highest(width) >= 64 : ranges.divisor(width) % 8 == 0;
    if (width != 1 && (is_enough || ranges.highest(width * value.shape[axis]) > kWidestRow)) break;
    width = width * value.shape[axis];
  }
  if (ranges.highest(width) > kWidestRow && width.divided_by(1 << 16)) width = 1 << 16;
  return {*value.elements().divided_by(width), width};
}

class RowsHook : public RunHook {
 public:
  RowsHook(Cover& cover, const RowSpace& space, bool reduces, int64_t run)
      : RunHook(cover, "row.index", space.rows, space.width, run), reduces_(reduces) {}

  /// On the CPU: the longest run that all the loads which wrap around would have fitted.
  int64_t fitting_run() const { return fitting_run_; }

  void find_stores(const std::vector<Result>& results) {
    for (const Result& result : results) {
      if (!cover_.is_loaded(result.value)) computed_.insert(result.value);
    }
    std::vector<Result> stored;
    std::vector<Result> summed;
    for (const Result& result : results)
      (cover_.awaits_column_sum(result.value) ? summed : stored).push_back(result);
    for (const Result& result : stored) {
      const Value& value = flow_[result.value];
      const Coordinates at = in_order_of_reading(result.value);
      const TermId term = element(result.value, at);
      Index place = result.scatter ? scattered_place(*this, terms_, indexer_, flow_, result, at)
                                   : flatten(at, value.shape);
      if (results.size() == 1) find_handover(result, place);
      stored_places_[result.buffer.name] = indexer_.term_of(place);
      const bool is_full = value.elements() == rows_ * width_;
      if (result.in_place && !is_full) stored_places_[result.buffer.name] = -1;
      take_varying(place, Varies::kByRun);
      Term store{.form = Term::Form::kCall,
                 .text = is_full ? "at.store({0}, {1})" : "row.store({0}, {1})",
                 .operands = {pointer(result.buffer, place, true), term},
                 .kind = Kind::kStatement,
                 .varies = is_full ? Varies::kByElement : Varies::kNever};
      if (result.spare_of) {
        store.text = is_full ? "at.store({0}, {1}, {2})" : "if ({2}) row.store({0}, {1})";
        store.operands.push_back(is_wanted(result.buffer, *result.spare_of));
      }
      (is_full ? stores_ : row_stores_).push_back(terms_.add(store));
    }
    for (const Result& result : summed) add_column_sum(result);
    for (const auto& [name, place] : loaded_places_) {
      if (stored_places_.contains(name) && stored_places_.at(name) != place) throw Overwritten{};
    }
  }

  Launch print(const std::string& title, bool is_scratch) {
    // It pays before a product of few rows.
    constexpr int64_t kFewRows = 256;
    std::vector<std::string> constants;
    // In a backward pass, the launch that it would feed may be skipped.
    if (is_scratch && cover_.chip().is_hopper() && !flow_.gives_gradients() &&
        flow_.ranges.lowest(rows_) <= kFewRows)
      constants = {"static constexpr bool kFeedsAFamily = true;"};
    std::vector<TermId> roots = stores_;
    roots.insert(roots.end(), row_stores_.begin(), row_stores_.end());
    const std::vector<TermId> kept = keep_rows(roots);
    Body body(terms_, cover_.names(), roots);
    for (const TermId term : kept) body.declare(term);
    for (const TermId store : row_stores_) body.add("{0};", store);
    if (!stores_.empty()) body.add_pass("row.each({0});", stores_);
    std::vector<std::string> functions = {body.as_function("void operator()(auto& row)")};
    if (!column_stores_.empty()) {
      constants.push_back(
          fmt::format("static constexpr int kColumnSums = {};", column_stores_.size()));
      Body finish(terms_, cover_.names(), column_stores_);
      for (const TermId store : column_stores_) finish.add("{0};", store);
      functions.push_back(finish.as_function("void finish(int column, const float* sums)"));
      roots.insert(roots.end(), column_stores_.begin(), column_stores_.end());
    }
    Launch launch =
        assemble({.family = "rows",
                  .name = title,
                  .base = fmt::format("rows::Hooks<rows::Shape{{.widest = {}{}, .run = {}{}}}>",
                                      flow_.ranges.highest(width_),
                                      width_.constant() ? "" : ", .exact = false", run_,
                                      reduces_ ? "" : ", .reduces = false"),
                  .tuning = "kRowsTuning",
                  .constants = constants,
                  .functions = functions,
                  .problem = {".rows = " + rows_.text(), ".width = " + width_.text()},
                  .roots = roots});
    launch.handover = handover_;
    return launch;
  }

 private:
  void find_handover(const Result& only, const Index& place) {
    const Index in_order = row_ * width_ + Index::of(column_, width_);
    if (only.buffer.is_scratch && run_ == 8 && flow_[only.value].elements() == rows_ * width_ &&
        indexer_.term_of(place) == indexer_.term_of(in_order)) {
      handover_ = handover(only.buffer, rows_, width_);
    }
  }

  void add_column_sum(const Result& result) {
    const NodeId x = flow_[result.value].inputs[0];
    const TermId each = terms_.convert(element(x, in_order_of_reading(x)), Kind::kFloat);
    const size_t number = column_stores_.size();
    stores_.push_back(terms_.add({.form = Term::Form::kCall,
                                  .text = fmt::format("at.add({}, {{0}})", number),
                                  .operands = {each},
                                  .kind = Kind::kStatement,
                                  .varies = Varies::kByElement}));
    column_stores_.push_back(terms_.call(
        fmt::format("{{0}}[column] = narrow<{}>(sums[{}])", result.buffer.element->type, number),
        Kind::kStatement, {pointer(result.buffer, {}, true)}));
  }

  /// Where the op transposes leading axes, rows go in the order of what it reads. Neighbours then
  /// share what is broadcast, as the heads of one token share its rotation.
  Coordinates in_order_of_reading(NodeId id) const {
    const Sizes& shape = flow_[id].shape;
    for (const NodeId each : cone_of(cover_, id)) {
      const Value& permute = flow_[each];
      if (permute.op != "permute" || permute.shape != shape || shape.back() != width_ ||
          permute.attributes.at("order").back() != permute.rank() - 1) {
        continue;
      }
      const Coordinates read = coordinates(flow_[permute.inputs[0]].shape);
      Coordinates at;
      for (const int axis : permute.attributes.at("order")) at.push_back(read[axis]);
      return at;
    }
    return coordinates(shape);
  }

  // A pick from each row of a softmax is far less to store than the softmax.
  bool gathers_apart(NodeId gather) const override {
    return reduction_space(cover_, gather).has_value();
  }

  TermId load(const Buffer& buffer, const Index& place) override {
    loaded_places_.emplace(buffer.name, indexer_.term_of(place));
    for (const Digit& digit : place.digits) {
      const int64_t length =
          flow_.ranges.divisor(digit.divisor == 1 ? digit.extent : digit.divisor);
      if (digit.variable == column_ && !digit.is_whole() &&
          std::gcd(length, fitting_run_) >= kShortestCpuRun) {
        fitting_run_ = std::gcd(length, fitting_run_);
      }
    }
    const TermId term = RunHook::load(buffer, place);
    if (terms_[term].text == "at.load({0})") whole_rows_[term] = buffer.name;
    return term;
  }

  /// A row that two passes load stays in registers. A block that takes rows in turn, for column
  /// sums, asks for all before the first reduction, since fewer other blocks hide the wait.
  std::vector<TermId> keep_rows(const std::vector<TermId>& roots) {
    std::map<TermId, int> passes;
    const auto count_pass = [&](std::vector<TermId> unseen) {
      std::set<TermId> seen;
      while (!unseen.empty()) {
        const TermId id = unseen.back();
        unseen.pop_back();
        if (terms_[id].varies == Varies::kNever || !seen.insert(id).second) continue;
        ++passes[id];
        unseen.insert(unseen.end(), terms_[id].operands.begin(), terms_[id].operands.end());
      }
    };
    count_pass(stores_);
    for (const TermId id : reachable(terms_, roots)) {
      if (terms_[id].form == Term::Form::kPass) count_pass(terms_[id].operands);
    }
    const int fewest_passes = reduces_ && !column_stores_.empty() ? 1 : 2;
    std::vector<TermId> kept;
    for (const auto& [id, name] : whole_rows_) {
      if (passes[id] < fewest_passes) continue;
      kept.push_back(terms_.add(
          {.form = Term::Form::kKept, .operands = terms_[id].operands, .name = name + " row"}));
      terms_.edit(id).operands = {kept.back()};
    }
    return kept;
  }

  TermId pass(const std::string& function, TermId term, const std::string& name) {
    return terms_.add({.form = Term::Form::kPass,
                       .text = "row." + function + "({0})",
                       .operands = {term},
                       .kind = function == "exponentials" ? Kind::kOther : Kind::kFloat,
                       .name = name});
  }

  TermId mean_of(TermId term, const std::string& name) {
    const Value quotient{.op = "div", .dtype = "float32"};
    return compute_element(terms_, quotient, {pass("sum", term, name), terms_.size(width_)},
                           Division::kByReciprocal);
  }

  std::optional<TermId> reduce(const Value& value, const Coordinates& at) override {
    const Value& x = flow_[value.inputs[0]];
    const int first = flow_.first_reduced_axis(value);
    Coordinates along(at.begin(), at.begin() + first);
    if (!reduces_ || flow_.reduced_width(value) != width_ ||
        indexer_.varies(along) != Varies::kNever ||
        flow_.ranges.highest(x.elements()) < flow_.ranges.highest(rows_ * width_)) {
      return std::nullopt;
    }
    const Coordinates columns =
        indexer_.unflatten(Index::of(column_, width_), std::span(x.shape).subspan(first));
    along.insert(along.end(), columns.begin(), columns.end());
    const TermId each = joins_reductions(cover_, value.inputs[0])
                            ? from_memory(value.inputs[0], along)
                            : element(value.inputs[0], along);
    const bool counts =
        terms_[each].kind == Kind::kBool || (x.op == "cast" && flow_[x.inputs[0]].dtype == "bool");
    if (terms_[each].kind != Kind::kFloat &&
        (!counts || flow_.ranges.highest(width_) > kExactCounts)) {
      value.decline("the rows family reduces floats, and counts up to 2^24 booleans");
    }
    const TermId term = terms_.convert(each, Kind::kFloat);
    if (value.is({"softmax", "log_softmax", "logsumexp"}))
      return from_exponentials(value, term, at);
    if (value.is({"rms_norm", "layer_norm"})) return normalized(value, term, at);
    if (value.op == "mean") return mean_of(term, "sum");
    const std::string function = value.op == "sum" ? "sum" : value.op.substr(1);
    return terms_.convert(pass(function, term, function), kind_of(value));
  }

  TermId from_exponentials(const Value& value, TermId each, const Coordinates& at) {
    const TermId all = pass("exponentials", each, "exponentials");
    const auto field = [&](const std::string& name) {
      return terms_.named(terms_.call("{0}." + name, Kind::kFloat, {all}), name);
    };
    const TermId log_sum = terms_.named(terms_.math("log", {field("sum")}), "log sum");
    if (value.op == "logsumexp") return terms_.infix(field("largest"), "+", log_sum);
    const TermId shifted =
        terms_.math("difference", {element(value.inputs[0], at), field("largest")});
    if (value.op == "log_softmax") return terms_.infix(shifted, "-", log_sum);
    return terms_.infix(terms_.math("exp", {shifted}), "*",
                        terms_.named(terms_.math("reciprocal", {field("sum")}), "scale"));
  }

  TermId normalized(const Value& value, TermId each, const Coordinates& at) {
    TermId own = element(value.inputs[0], at);
    const auto center = [&](const std::string& sum, const std::string& name) {
      const TermId mean = terms_.named(mean_of(each, sum), name);
      each = terms_.infix(each, "-", mean);
      own = terms_.infix(own, "-", mean);
    };
    if (value.op == "layer_norm") {
      center("sum", "mean");
      // In a row far from zero, the mean's rounding would show in FP32.
      const auto is_16_bit = [](const Value& x) {
        return x.dtype == "bfloat16" || x.dtype == "float16";
      };
      if (std::ranges::none_of(flow_.values, is_16_bit)) center("rest", "correction");
    }
    const TermId variance = mean_of(terms_.math("square", {each}), "squares");
    const TermId epsilon = terms_.number(value.attributes.at("eps"), Kind::kFloat);
    own = terms_.infix(
        own, "*",
        terms_.named(terms_.math("rsqrt", {terms_.infix(variance, "+", epsilon)}), "scale"));
    for (const auto& [role, sign] : {std::pair("weight", "*"), std::pair("bias", "+")}) {
      const NodeId input = value.input_for(role);
      if (input >= 0)
        own = terms_.infix(own, sign, element(input, broadcast(at, flow_[input].shape)));
    }
    return own;
  }

  bool reduces_;
  int64_t fitting_run_ = 0;
  std::string handover_;
  std::vector<TermId> stores_, row_stores_, column_stores_;
  std::map<TermId, std::string> whole_rows_;  ///< Loads of a buffer's row as it lies.
  std::set<std::pair<std::string, TermId>> loaded_places_;
  std::map<std::string, TermId> stored_places_;
};

/// As many columns as make 16 bytes of the largest element that streams through, if that divides
/// the width.
int64_t gpu_run(const Cover& cover, const std::vector<Result>& results, const RowSpace& space) {
  const Flow& flow = cover.flow();
  int64_t run = std::gcd(flow.ranges.divisor(space.width), 8);
  for (const Result& result : results) {
    for (const NodeId id : cone_of(cover, worked_on(cover, result.value))) {
      const bool streams = (id == result.value || cover.is_loaded(id)) &&
                           flow[id].elements() == space.rows * space.width;
      if (streams && flow[id].element().bytes > 2) run = std::min<int64_t>(run, 4);
    }
  }
  return run;
}

}  // namespace

std::optional<RowSpace> reduction_space(const Cover& cover, NodeId id) {
  const Flow& flow = cover.flow();
  if (cover.awaits_column_sum(id)) {
    const auto space = reduction_space(cover, flow[id].inputs[0]);
    return share_a_launch(cover, {{id}}, space) ? space : std::nullopt;
  }
  for (const NodeId each : cone_of(cover, id)) {
    const Value& value = flow[each];
    if (!value.reduces() || cover.is_loaded(each)) continue;
    const Size width = flow.reduced_width(value);
    const Size elements = flow[value.inputs[0]].elements();
    const Size rows = *elements.divided_by(width);
    if (flow[id].elements() == elements || flow[id].elements() == rows)
      return RowSpace{rows, width};
  }
  return std::nullopt;
}

RowSpace column_space(const Flow& flow, NodeId id) {
  const Size width = flow[id].elements();
  return {flow[flow[id].inputs[0]].elements().divided_by(width).value(), width};
}

bool share_a_launch(const Cover& cover, const std::vector<Result>& results,
                    const std::optional<RowSpace>& space) {
  const Flow& flow = cover.flow();
  const auto summed = space ? space : summed_space(cover, results);
  size_t sums = 0;
  for (const Result& result : results) {
    const Size elements = flow[worked_on(cover, result.value)].elements();
    const bool fits = space ? elements == space->rows || elements == space->rows * space->width
                            : elements == flow[worked_on(cover, results[0].value)].elements();
    if (!fits) return false;
    if (!cover.awaits_column_sum(result.value)) continue;
    ++sums;
    if (column_space(flow, result.value) != summed ||
        (space && !cover.on_cpu() && flow.ranges.highest(space->width) > kWidestSummedRow)) {
      return false;
    }
  }
  return sums <= kMostColumnSums && results.size() - sums <= kMostRowResults;
}

Launch launch_rows(Cover& cover, const std::vector<Result>& results,
                   const std::optional<RowSpace>& space) {
  const Flow& flow = cover.flow();
  auto given = space ? space : summed_space(cover, results);
  if (const Value& first = flow[results[0].value]; results[0].scatter)
    given = {*first.elements().divided_by(first.shape.back()), first.shape.back()};
  const RowSpace rows = given ? *given : free_space(cover, flow[results[0].value]);
  if (flow.ranges.highest(rows.width) > kWidestRow) {
    flow[results[0].value].decline("a row of the rows family has at most 2^30 elements");
  }
  int64_t run = cover.on_cpu() ? flow.ranges.highest(rows.width) : gpu_run(cover, results, rows);
  if (cover.on_cpu()) {
    RowsHook trial(cover, rows, space.has_value(), 1);
    trial.find_stores(results);
    if (trial.fitting_run() > 0) run = trial.fitting_run();
  }
  RowsHook hook(cover, rows, space.has_value(), run);
  hook.find_stores(results);
  const auto is_scratch = [](const Result& result) { return result.buffer.is_scratch; };
  return hook.print(
      flow.gives_gradients() ? results[0].buffer.name : title_of(cover, results[0].value),
      std::ranges::any_of(results, is_scratch));
}

}  // namespace hawkeye::generate
