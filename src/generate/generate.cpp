#include "generate/generate.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "generate/cover.hpp"
#include "generate/passes.hpp"
#include "generate/rewrite.hpp"
#include "generate/scatter.hpp"
#include "generate/source.hpp"
#include "support/text.hpp"

namespace hawkeye {
namespace generate {
namespace {

/// Past this, the source is no longer short, and takes minutes to compile.
constexpr size_t kMostNodes = 600, kMostLaunches = 24;

Chip chip_of(const Architecture& architecture) {
  const std::string& name = architecture.name;
  if (architecture.target == "cpu") {
    return {.name = "cpu",
            .product = {"float32", "bfloat16", "float16"},
            .alignment = 1,
            .knobs = {{"rows", "rows_cpu"}, {"product", "product_cpu"}}};
  }
  const std::vector<std::string> halves = {"bfloat16", "float16"};
  const std::vector<std::string> with_fp8 = {"bfloat16", "float16", "float8_e4m3fn"};
  if (name == "sm_90") return {.name = name, .product = with_fp8, .attention = halves};
  // These choices are those of <hawkeye/hooks/chip.h>.
  Chip chip{.name = name,
            .product = with_fp8,
            .attention = halves,
            .knobs = {{"product", "product_fixed_tile"}, {"attention", "attention_fixed_tile"}}};
  if (name == "sm_100" || name == "sm_103" || name == "gfx950") return chip;
  if (architecture.target != "cuda") return {.name = name, .has_rows = false};
  chip.product = halves;
  chip.knobs["product"] = "product_sm_80";
  return chip;
}

/// Names the first node that no family has, before any later step trips over it.
void check_nodes(const Flow& flow, const Architecture& architecture) {
  for (const Value& value : flow.values) {
    if (value.users.empty()) continue;
    if (value.is_scatter()) {
      check_scatter(flow, value);
    } else if (value.op.find('.') != std::string::npos) {
      value.decline("no family computes it");
    }
    value.element();
    if (flow.ranges.lowest(value.elements()) <= 0) value.decline("it may have no elements");
    const char* family = value.is({"linear", "matmul"}) ? "product"
                         : value.op == "attention"      ? "attention"
                                                        : "rows";
    if (!value.is({"input", "size"}) && !has_family(architecture, family)) {
      value.decline(
          fmt::format("the {} family has no main loop for {}", family, architecture.name));
    }
    if (value.op != "attention_gradient") continue;
    if (!chip_of(architecture).is_hopper())
      value.decline("the attention family gives gradients only on sm_90");
    if (value.attributes.at("of") == "score")
      value.decline("the attention family gives no gradient to a tensor that changes the scores");
    if (value.element().bytes > 2)
      value.decline("the attention family's gradients would be less exact than " + value.dtype);
  }
}

void check_operands(const Flow& flow, const Chip& chip) {
  for (const Value& value : flow.values) {
    if (value.users.empty() || !value.is_heavy() || value.op == "scan") continue;
    const bool is_product = value.op == "product";
    const auto& served = is_product ? chip.product : chip.attention;
    for (const NodeId operand : value.operands()) {
      const std::string& dtype = flow[operand].dtype;
      const std::string sums = dtype == "float8_e4m3fn" ? "bfloat16" : dtype;
      if (sums == value.dtype && std::ranges::count(served, dtype) > 0) continue;
      value.decline(fmt::format(
          "on {} the {} family takes {}{}", chip.name, value.op, join(served, " or "),
          dtype == "float32" ? ", and would be less exact than float32" : ", not " + dtype));
    }
  }
}

/// Ends the match, as Declined does.
struct TooLarge {
  std::string reason;
};

/// One pass, and its launches.
class Covered {
 public:
  Covered(const Flow& traced, const Names& names, const Chip& chip) {
    if (traced.values.size() > kMostNodes) {
      throw TooLarge{
          fmt::format("it has {} nodes, and the limit is {}", traced.size(), kMostNodes)};
    }
    flow_ = rewrite_for_families(traced, chip);
    check_operands(flow_, chip);
    try {
      cover_.emplace(flow_, names, chip).cover_results(Updates::kInPlace);
    } catch (const Overwritten&) {
      cover_.emplace(flow_, names, chip).cover_results(Updates::kStaged);
    }
    cover_->absorb_prologues();
    if (const size_t count = cover()->launches().size(); count > kMostLaunches) {
      throw TooLarge{
          fmt::format("it would take {} launches, and the limit is {}", count, kMostLaunches)};
    }
  }
  Covered(const Covered&) = delete;
  Covered& operator=(const Covered&) = delete;

  const Cover* cover() const { return cover_ ? &*cover_ : nullptr; }

 private:
  Flow flow_;
  std::optional<Cover> cover_;
};

Generated printed(const Covers& covers) {
  return {.source = kernel_source(covers), .families = families_of(covers)};
}

Generated from_graph(const Graph& graph, const OpInfo& op, const Architecture& architecture) {
  Names names;
  const Flow traced(graph, names);
  check_nodes(traced, architecture);
  const Chip chip = chip_of(architecture);
  if (!op.has_gradients()) return printed({*Covered(traced, names, chip).cover()});
  const Passes passes = split_passes(traced, op.shapes.front());
  const Covered inference(passes.inference, names, chip);
  std::optional<Covered> saving;
  if (passes.saving) saving.emplace(*passes.saving, names, chip);
  const Covered backward(passes.backward, names, chip);
  return printed({*inference.cover(), saving ? saving->cover() : nullptr, backward.cover(),
                  passes.kept_in, passes.kept_out});
}

}  // namespace
}  // namespace generate

HAWKEYE_DEFINE_JSON(Generated, source, families, obstacle)

bool has_family(const Architecture& architecture, std::string_view family) {
  const generate::Chip chip = generate::chip_of(architecture);
  if (family == "rows") return chip.has_rows;
  if (family == "scan") return chip.is_hopper();
  return !(family == "product" ? chip.product : chip.attention).empty();
}

Generated generate_kernel(const OpInfo& op, const Architecture& architecture) {
  const bool scans = op.scan_graph && has_family(architecture, "scan");
  const std::optional<Graph>& graph = scans ? op.scan_graph : op.graph;
  if (!graph)
    return {.obstacle = "the op has no graph" + (op.untraced.empty() ? "" : ": " + op.untraced)};
  try {
    return generate::from_graph(*graph, op, architecture);
  } catch (const generate::TooLarge& excess) {
    return {.obstacle = excess.reason + ". Optimize its parts one by one"};
  } catch (const generate::Declined& declined) {
    return {.obstacle =
                fmt::format("{}, at {}", declined.reason, describe_node(*graph, declined.traced))};
  } catch (const std::exception& fault) {
    // The run can go on without this candidate.
    return {.obstacle = fmt::format("the matcher failed ({}). Please report this", fault.what())};
  }
}

}  // namespace hawkeye
