#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "generate/families.hpp"
#include "generate/hook.hpp"
#include "generate/pages.hpp"
#include "generate/source.hpp"

namespace hawkeye::generate {
namespace {

constexpr int64_t kLargestHead = 256, kLargestTrainedHead = 128, kMostPagedQueries = 16;

class AttentionHook : public Hook {
 public:
  AttentionHook(Cover& cover, const Fused& fused)
      : Hook(cover),
        heads_(fused.heads),
        attention_(flow_[heads_[0]]),
        query_(flow_[attention_.input_for("query")]),
        key_(flow_[attention_.input_for("key")]),
        query_term_(terms_.coordinate("at.query", Varies::kByRun)),
        key_term_(terms_.coordinate("at.key", Varies::kByElement)),
        at_{Index::of(terms_.coordinate("at.batch", Varies::kNever), query_.shape[0]),
            Index::of(terms_.coordinate("at.head", Varies::kNever), query_.shape[1]),
            Index::of(query_term_, query_.shape[2]), Index::of(key_term_, key_.shape[2])} {}

  Launch print(const std::vector<Result>& results) {
    const auto head_size = key_.shape[3].constant();
    if (!head_size || *head_size % 8 != 0 || *head_size > kLargestHead ||
        flow_[attention_.input_for("value")].shape[3] != *head_size) {
      attention_.decline(
          "the attention family needs one fixed head size for keys and values, a multiple of 8 up "
          "to 256");
    }
    if (is_backward() && *head_size > kLargestTrainedHead)
      attention_.decline("the attention family gives gradients for head sizes up to 128");
    if (attention_.attributes.at("scale") <= 0)
      attention_.decline("the attention family needs a positive scale");
    parts_ = {
        .family = "attention",
        .name = is_backward()             ? "grad"
                : attention_.name.empty() ? "fused"
                                          : attention_.name,
        .base = fmt::format("attention::Hooks<{}, {}>", attention_.element().type, *head_size),
        .tuning = "kAttentionTuning"};
    if (attention_.attributes.value("causal", false)) set_flag("kCausal", true);
    if (attention_.attributes.value("empty_rows", "") == "nan") set_flag("kEmptyRowsAreNan", true);
    bound(parts_, "Queries", query_.shape[2]);
    is_backward() ? describe_backward(results) : describe_forward(results);
    print_score(print_mask());
    if (is_backward()) {
      Launch launch = assemble(parts_);
      launch.header = "hawkeye/attention/backward.h";
      launch.problem = "BackwardProblem";
      launch.statement = statement_of(launch);
      return launch;
    }
    if (const NodeId sinks = attention_.input_for("sinks"); sinks >= 0) {
      const Index head = Index::of(terms_.coordinate("head", Varies::kNever), query_.shape[1]);
      add_function(parts_, "float sink(int head)",
                   element(sinks, broadcast({head}, flow_[sinks].shape)));
    }
    return assemble(parts_);
  }

 private:
  enum class Printing { kMask, kScore };

  bool is_backward() const { return attention_.op == "attention_gradient"; }

  void set_flag(const char* name, bool value) {
    parts_.constants.push_back(fmt::format("static constexpr bool {} = {};", name, value));
  }

  TermId at_element(NodeId id) { return element(id, broadcast(at_, flow_[id].shape)); }

  static std::string strided_text(const Strided& view) {
    return fmt::format("{{{}, {}, {}, {}}}", view.address(), view.strides[0].text(),
                       view.strides[1].text(), view.strides[2].text());
  }

  bool suits(NodeId id, const Strided& view) const {
    const auto is_aligned = [&](const Size& size) { return flow_.ranges.divisor(size) % 8 == 0; };
    return view.strides[3] == 1 && (view.strides[2] != 0 || flow_[id].shape[2] == 1) &&
           is_aligned(view.offset) &&
           std::ranges::all_of(std::span(view.strides).first(3), is_aligned);
  }

  /// With few queries, keys and values that one table gathers by pages are read where they are.
  void find_pages() {
    if (!cover_.chip().is_hopper() || flow_.ranges.highest(query_.shape[2]) > kMostPagedQueries)
      return;
    std::map<NodeId, Paged> found;
    for (const char* role : {"key", "value"}) {
      const NodeId id = attention_.input_for(role);
      const auto paged = as_paged(cover_, *this, terms_, id);
      if (!paged || !suits(id, paged->view)) return;
      found.emplace(id, *paged);
    }
    const Paged& first = found.begin()->second;
    const Paged& last = found.rbegin()->second;
    if (first.page != last.page || first.page_keys != last.page_keys) return;
    parts_.constants.push_back(
        fmt::format("static constexpr int kPageKeys = {};", first.page_keys));
    add_function(parts_, "int64_t page(int batch, int index)", first.page);
    for (auto& [id, paged] : found) {
      paged.view.buffer = cover_.need(paged.cache);
      paged_[id] = paged.view;
    }
  }

  std::string operand(const char* role) {
    const NodeId id = attention_.input_for(role);
    Strided view = paged_.contains(id)
                       ? paged_.at(id)
                       : cover_.need_strided(id, {1, 1, 1, 1},
                                             [&](const Strided& each) { return suits(id, each); });
    if (view.strides[2] == 0) view.strides[2] = key_.shape[3];
    reads_.insert(view.buffer.name);
    return strided_text(view);
  }

  std::string written(const Result& result) const {
    const Value& stored = flow_[result.value];
    const std::vector<int> order = stored.attributes.value("order", std::vector{0, 1, 2, 3});
    Strided out{.buffer = result.buffer, .strides = Sizes(4)};
    for (size_t axis = 0; axis < 4; ++axis)
      out.strides[order[axis]] = product_of(std::span(stored.shape).subspan(axis + 1));
    return strided_text(out);
  }

  /// The fields of a Problem, up to its results.
  std::vector<std::string> sizes_and_operands() {
    const TermId scale = terms_.number(attention_.attributes.at("scale"), Kind::kFloat);
    return {".batch = " + query_.shape[0].text(),
            ".heads = " + query_.shape[1].text(),
            ".key_heads = " + key_.shape[1].text(),
            ".queries = " + query_.shape[2].text(),
            ".keys = " + key_.shape[2].text(),
            ".scale = " + terms_[scale].text,
            ".q = " + operand("query"),
            ".k = " + operand("key"),
            ".v = " + operand("value")};
  }

  void describe_forward(const std::vector<Result>& results) {
    const bool saves = results.size() > 1;
    saves ? set_flag("kSavesLogSums", true) : find_pages();
    parts_.problem = sizes_and_operands();
    parts_.problem.push_back(".out = " + written(results[0]));
    if (saves) parts_.problem.push_back(".log_sums = " + results[1].buffer.name);
  }

  void describe_backward(const std::vector<Result>& results) {
    auto forward = sizes_and_operands();
    forward.push_back(".out = " + operand("out"));
    const Buffer log_sums = cover_.need(attention_.input_for("logsumexp"));
    reads_.insert(log_sums.name);
    forward.push_back(".log_sums = " + log_sums.name);
    parts_.problem = {braced_list(".forward = ", forward), ".grad_out = " + operand("upstream")};
    for (const std::string role : {"query", "key", "value"}) {
      for (size_t i = 0; i < heads_.size(); ++i) {
        if (flow_[heads_[i]].attributes.at("of") == role)
          parts_.problem.push_back(fmt::format(".grad_{} = {}", role[0], written(results[i])));
      }
    }
  }

  TermId load(const Buffer& buffer, const Index& place) override {
    Index steady = place;
    const Index by_key = take_varying(steady, Varies::kByElement);
    const Index by_query = take_varying(steady, Varies::kByRun);
    const bool has_key_rows = by_key.digits.size() == 1 && by_key.digits[0].variable == key_term_ &&
                              by_key.digits[0].is_whole() && by_key.digits[0].stride == 1;
    const auto is_coordinate = [&](const Digit& digit) {
      return digit.variable == key_term_ || digit.variable == query_term_;
    };
    if (!std::ranges::all_of((by_key + by_query).digits, is_coordinate))
      return Hook::load(buffer, place);
    if (printing_ == Printing::kScore && has_key_rows && staged_row_ < 0) {
      staged_row_ = pointer(buffer, steady + by_query);
      staged_type_ = buffer.element->type;
      return access("at.staged", buffer, {}, Varies::kByElement);
    }
    if (by_key.digits.empty() != by_query.digits.empty()) {
      return access("at.load({0}, {1})", buffer,
                    {pointer(buffer, steady), indexer_.term_of(by_key + by_query)}, Varies::kNever);
    }
    if (!has_key_rows || by_query.digits.size() != 1 || !by_query.digits[0].is_whole())
      return Hook::load(buffer, place);
    return access("at.load({0}, at.query, {1}, at.key)", buffer,
                  {pointer(buffer, steady), terms_.size(by_query.digits[0].stride)},
                  Varies::kByElement);
  }

  /// Whether the family can evaluate it on a whole tile. See attention/hooks.h.
  bool works_on_tiles(TermId root) const {
    return std::ranges::all_of(reachable(terms_, {root}), [&](TermId id) {
      const Term& term = terms_[id];
      if (term.varies == Varies::kNever || term.form == Term::Form::kAtom) return true;
      if (term.form == Term::Form::kCall) return term.text.starts_with("at.load(");
      return term.kind == Kind::kBool ||
             (term.kind == Kind::kInteger &&
              std::string_view("+-*/%").find(term.text) != std::string_view::npos);
    });
  }

  void find_conditions(TermId id, std::vector<TermId>& conditions) const {
    const Term& term = terms_[id];
    if (term.form != Term::Form::kInfix || term.text != "&") {
      conditions.push_back(id);
      return;
    }
    for (const TermId side : term.operands) find_conditions(side, conditions);
  }

  /// Returns the part of the mask that is left for the score to apply.
  TermId print_mask() {
    const TermId always = terms_.number(1, Kind::kBool);
    const NodeId mask = attention_.input_for("mask");
    TermId by_tiles = always;
    TermId rest = always;
    std::vector<TermId> conditions;
    if (mask >= 0) find_conditions(at_element(mask), conditions);
    for (const TermId condition : conditions) {
      TermId& all = works_on_tiles(condition) ? by_tiles : rest;
      all = terms_.infix(all, "&", condition);
    }
    if (by_tiles == always) return rest;
    const auto used = reachable(terms_, {by_tiles});
    for (const auto& [flag, word] :
         {std::pair("kMaskSeesBatch", "at.batch"), std::pair("kMaskSeesHead", "at.head")}) {
      if (std::ranges::count(used, terms_.coordinate(word, Varies::kNever)) == 0)
        set_flag(flag, false);
    }
    // A mask of two axes names at.query in its load's text.
    const auto sees_query = [&](TermId id) {
      return terms_[id].text.find("at.query") != std::string::npos;
    };
    if (std::ranges::none_of(used, sees_query)) set_flag("kMaskSeesQuery", false);
    add_function(parts_, "auto visible(auto at)", by_tiles, Body::Types::kDeduced);
    return rest;
  }

  void print_score(TermId visible) {
    printing_ = Printing::kScore;
    const TermId logit =
        terms_.add({.text = "logit", .kind = Kind::kFloat, .varies = Varies::kByElement});
    for (NodeId id = 0; id < flow_.size(); ++id) {
      if (flow_[id].op == "scores") given_[id] = logit;
    }
    const NodeId score = attention_.input_for("score");
    const TermId term = terms_.select(visible, score >= 0 ? at_element(score) : logit,
                                      terms_.number(-HUGE_VAL, Kind::kFloat));
    const TermId slope = is_backward() && score >= 0 ? at_element(attention_.input_for("slope"))
                                                     : terms_.number(1, Kind::kFloat);
    if (staged_row_ >= 0) {
      add_function(parts_, fmt::format("const {}* staged_row(auto at)", staged_type_), staged_row_);
    }
    if (term == logit) return;
    add_function(parts_, "float score(auto at, float logit)", term);
    if (is_backward()) add_function(parts_, "float slope(auto at, float logit)", slope);
  }

  const std::vector<NodeId>& heads_;
  const Value &attention_, &query_, &key_;
  TermId query_term_, key_term_;
  Coordinates at_;
  Parts parts_;
  std::map<NodeId, Strided> paged_;
  Printing printing_ = Printing::kMask;
  TermId staged_row_ = -1;
  std::string_view staged_type_;
};

}  // namespace

Launch launch_attention(Cover& cover, const Fused& fused, const std::vector<Result>& results) {
  return AttentionHook(cover, fused).print(results);
}

}  // namespace hawkeye::generate
