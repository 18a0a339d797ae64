#include <fmt/core.h>

#include <algorithm>

#include "generate/families.hpp"
#include "generate/hook.hpp"
#include "generate/scatter.hpp"
#include "support/text.hpp"

namespace hawkeye::generate {
namespace {

constexpr int64_t kLongestProductRun = 8;

/// An operand's batch, its rows or columns, and its depth.
enum ProductAxis { kBatchAxis, kOwnAxis, kDepthAxis };

struct ProductSizes {
  Size batch, rows, columns, depth;
  bool shares_weight;  ///< Then all of a's leading axes are rows.

  ProductSizes(const Flow& flow, const Value& product) : columns(product.shape.back()) {
    const Value& w = flow[product.inputs[1]];
    depth = w.shape.back();
    shares_weight = w.elements() == columns * depth;
    batch = shares_weight ? 1 : product_of(std::span(product.shape).first(product.rank() - 2));
    rows = *product.elements().divided_by(batch * columns);
  }
};

class ProductHook : public RunHook {
 public:
  ProductHook(Cover& cover, const Fused& fused, const ProductSizes& sizes)
      : RunHook(cover, "at.row", sizes.batch * sizes.rows, sizes.columns, kLongestProductRun),
        fused_(fused),
        sizes_(sizes),
        product_(flow_[fused.heads[0]]),
        operand_(flow_[product_.inputs[0]].element()) {}

  Launch print(const std::vector<Result>& results) {
    Parts parts{.family = "product",
                .name = flow_.gives_gradients() ? results[0].buffer.name
                        : product_.name.empty() ? "fused"
                                                : product_.name,
                .base = fmt::format("product::Hooks<{}>", operand_.type),
                .tuning = results[0].buffer.is_scratch && !fused_.reduces
                              ? "product::for_rereading(kProductTuning)"
                              : "kProductTuning"};
    const auto is_saved = [](const Result& result) { return result.buffer.is_saved; };
    if (cover_.chip().is_hopper() && std::ranges::any_of(results, is_saved))
      parts.tuning = "product::for_saving(kProductTuning)";
    const std::string common = describe_operands(parts);
    bound(parts, "Rows", sizes_.rows);
    std::vector<std::string> kinds;
    std::vector<std::string> pointers;
    std::vector<std::string> sums;
    std::vector<std::string> places;
    for (const NodeId head : fused_.heads) {
      sums.push_back(
          cover_.names().variable(flow_[head].name.empty() ? "sum" : flow_[head].name + " sum"));
      given_[head] =
          terms_.add({.text = sums.back(), .kind = Kind::kFloat, .varies = Varies::kByElement});
    }
    if (fused_.partner != 0) {
      parts.constants.push_back(fmt::format("static constexpr int kPartner = {};", fused_.partner));
      sums.push_back(cover_.names().variable("partner sum"));
      partners_[fused_.heads[0]] =
          terms_.add({.text = sums.back(), .kind = Kind::kFloat, .varies = Varies::kByElement});
    }
    computed_.insert(fused_.results.begin(), fused_.results.end());
    for (const Result& result : results) {
      places.push_back(fmt::format("{{{}}}", places.size()));
      parts.roots.push_back(fused_.reduces ? reduced(flow_[result.value])
                                           : at_element(result.value));
      kinds.push_back(kind_of_result(result));
      pointers.push_back(result.buffer.name);
    }
    parts.problem.push_back(".results = {" + join(pointers, ", ") + '}');
    const bool is_plain_store =
        kinds == std::vector{fmt::format("product::Store<{}>", product_.element().type)};
    if (!is_plain_store) {
      parts.constants.push_back("using Results = product::Results<" + join(kinds, ", ") + ">;");
    }
    if (!is_plain_store || sums.size() > 1 || parts.roots[0] != given_.at(fused_.heads[0])) {
      const TermId all = results.size() == 1
                             ? parts.roots[0]
                             : terms_.call("product::Values{" + join(places, ", ") + '}',
                                           Kind::kStatement, parts.roots);
      Body body(terms_, cover_.names(), {all});
      body.add("return {0};", all);
      parts.functions = {
          body.as_function("auto finish(auto& at, float " + join(sums, ", float ") + ')')};
    }
    if (results[0].scatter) print_place(parts, results[0]);
    const bool only_multiplies_a = !reads_.contains(a_);
    reads_.insert(a_);
    Launch launch = assemble(parts);
    launch.common = common;
    if (only_multiplies_a && !fused_.reduces) launch.handover = handover_;
    return launch;
  }

 private:
  // An epilogue may not load from a place that it has loaded.
  bool gathers_apart(NodeId /*gather*/) const override { return true; }

  TermId at_element(NodeId id) { return element(id, coordinates(flow_[id].shape)); }

  void print_place(Parts& parts, const Result& result) {
    const Coordinates at = coordinates(flow_[result.value].shape);
    const TermId place =
        indexer_.term_of(scattered_place(*this, terms_, indexer_, flow_, result, at));
    add_function(parts, "int64_t place(auto& at)", place);
  }

  /// What one element adds to its row's result.
  TermId reduced(const Value& value) {
    const TermId each = terms_.convert(at_element(value.inputs[0]), Kind::kFloat);
    if (value.op == "mean") {
      return compute_element(terms_, {.op = "div", .dtype = "float32"}, {each, terms_.size(width_)},
                             Division::kByReciprocal);
    }
    if (value.op != "gather") return each;
    const TermId wanted = at_element(value.inputs[1]);
    return terms_.select(terms_.infix(column_, "==", wanted), each, terms_.number(0, Kind::kFloat));
  }

  std::string kind_of_result(const Result& result) const {
    if (!fused_.reduces) return fmt::format("product::Store<{}>", result.buffer.element->type);
    const std::string& op = flow_[result.value].op;
    return fmt::format("product::Reduce<product::{}>", op == "logsumexp" ? "LogSumExp"
                                                       : op == "amax"    ? "Max"
                                                                         : "Sum");
  }

  bool is_depth_last(const Strided& view) const {
    return view.strides[kDepthAxis] == 1 || sizes_.depth == 1;
  }

  /// `like` is a view whose layout it must share.
  Strided matrix(NodeId id, bool is_weight, const Strided* like = nullptr) {
    const Value& value = flow_[id];
    const int leading = sizes_.shares_weight && !is_weight ? 0 : value.rank() - 2;
    const Size batch = product_of(std::span(value.shape).first(leading));
    if (batch != 1 && batch != sizes_.batch) {
      product_.decline(
          "the product family broadcasts an operand over all of the batch or none of it");
    }
    const auto is_aligned = [&](const Size& size) {
      return flow_.ranges.divisor(size * operand_.bytes) % cover_.chip().alignment == 0;
    };
    const auto suits = [&](const Strided& view) {
      const Size stride = view.strides[is_depth_last(view) ? kOwnAxis : kDepthAxis];
      const bool is_single = is_depth_last(view) && value.elements() == batch * sizes_.depth;
      return (is_depth_last(view) || (view.strides[kOwnAxis] == 1 && operand_.bytes > 1)) &&
             (!like || is_depth_last(view) == is_depth_last(*like)) && is_aligned(view.offset) &&
             is_aligned(view.strides[kBatchAxis]) &&
             (is_single ? is_aligned(sizes_.depth) : stride != 0 && is_aligned(stride));
    };
    Strided view = cover_.need_strided(id, {leading, value.rank() - leading - 1, 1}, suits);
    if (is_weight) reads_.insert(view.buffer.name);
    return view;
  }

  std::string matrix_text(const Strided& view) const {
    const Size stride = view.strides[is_depth_last(view) ? kOwnAxis : kDepthAxis];
    const Size batch_stride = view.strides[kBatchAxis];
    return fmt::format("{{{}, {}{}}}", view.address(), (stride == 0 ? sizes_.depth : stride).text(),
                       batch_stride == 0 ? "" : ", " + batch_stride.text());
  }

  /// Returns what another product must have too, to share the launch.
  std::string describe_operands(Parts& parts) {
    const Strided a = matrix(product_.inputs[0], false);
    const Strided w = matrix(product_.inputs[1], true);
    a_ = a.buffer.name;
    const Size stride = a.strides[kOwnAxis];
    if (sizes_.batch == 1 && a.offset == 0 && is_depth_last(a) &&
        (stride == sizes_.depth || sizes_.rows == 1))
      handover_ = handover(a.buffer, sizes_.rows, sizes_.depth);
    std::string weights = matrix_text(w);
    if (fused_.heads.size() > 1) {
      weights += ", " + matrix_text(matrix(flow_[fused_.heads[1]].inputs[1], true, &w));
      parts.constants.emplace_back("static constexpr int kWeights = 2;");
    }
    for (const auto& [name, view] : {std::pair("kALayout", &a), std::pair("kWLayout", &w)}) {
      if (is_depth_last(*view)) continue;
      parts.constants.push_back(
          fmt::format("static constexpr auto {} = product::Layout::kDepthFirst;", name));
    }
    if (sizes_.batch != 1) parts.problem = {".batch = " + sizes_.batch.text()};
    parts.problem.insert(
        parts.problem.end(),
        {".rows = " + sizes_.rows.text(), ".columns = " + sizes_.columns.text(),
         ".depth = " + sizes_.depth.text(), ".a = " + matrix_text(a), ".w = {" + weights + '}'});
    return fmt::format("{} {} {} {} {}", sizes_.batch.text(), sizes_.rows.text(), matrix_text(a),
                       is_depth_last(a), is_depth_last(w));
  }

  const Fused& fused_;
  ProductSizes sizes_;
  const Value& product_;
  const Element& operand_;
  std::string a_, handover_;  ///< A's buffer, which counts among the reads last.
};

}  // namespace

Launch launch_product(Cover& cover, const Fused& fused, const std::vector<Result>& results) {
  const Flow& flow = cover.flow();
  return ProductHook(cover, fused, {flow, flow[fused.heads[0]]}).print(results);
}

}  // namespace hawkeye::generate
