#include "generate/source.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "support/assets.hpp"
#include "support/placeholders.hpp"
#include "support/text.hpp"

namespace hawkeye::generate {
namespace {

constexpr size_t kLineLength = 96;

std::string filled(const std::string& template_name,
                   const std::map<std::string, std::string>& parts) {
  return substitute(asset_text("src/generate/templates/" + template_name + ".cpp.in"),
                    [&](const std::string& name) { return parts.at(name); });
}

/// Of those covers that are there.
std::vector<Launch> launches_of(std::initializer_list<const Cover*> covers) {
  std::vector<Launch> all;
  for (const Cover* cover : covers) {
    if (cover) all.insert(all.end(), cover->launches().begin(), cover->launches().end());
  }
  return all;
}

/// The knobs of each family's main loop: those of the chip, if it has its own.
std::string tunings_of(std::initializer_list<const Cover*> covers, const std::string& pass) {
  const auto& knobs = (*covers.begin())->chip().knobs;
  std::set<std::string> families;
  for (const Launch& launch : launches_of(covers)) families.insert(launch.family);
  std::vector<std::string> tunings;
  tunings.reserve(families.size());
  for (const auto& family : families) {
    std::string name = knobs.contains(family) ? knobs.at(family) : family;
    if (family == "attention" && !pass.empty()) name = "attention_backward";
    // A backward pass keeps more rows in registers.
    tunings.push_back(filled(name, {{"pass", pass}, {"values", pass.empty() ? "16" : "8"}}));
  }
  return join(tunings, "\n");
}

std::string includes_of(const Covers& covers) {
  std::set<std::string> headers;
  for (const Launch& launch : launches_of({&covers.inference, covers.saving, covers.backward})) {
    headers.insert(launch.header.empty() ? fmt::format("hawkeye/{0}/{0}.h", launch.family)
                                         : launch.header);
  }
  std::string text =
      fmt::format("#include <hawkeye/hooks/{}.h>\n", covers.backward ? "passes" : "launches");
  for (const auto& header : headers) text += fmt::format("#include <{}>\n", header);
  return text;
}

std::string refusal(const std::vector<std::string>& conditions) {
  if (conditions.size() == 1 && conditions[0].size() < 60) {
    return fmt::format("  if ({}) return HAWKEYE_UNSUPPORTED;\n", conditions[0]);
  }
  return fmt::format("  if ({}) {{\n    return HAWKEYE_UNSUPPORTED;\n  }}\n",
                     join(conditions, " ||\n      "));
}

std::string mismatch(const std::string& tensor, const Value& like) {
  std::vector<std::string> sizes;
  sizes.reserve(like.shape.size());
  for (const Size& size : like.shape) sizes.push_back(size.text());
  return fmt::format("!matches(call->{}, {}, {{{}}})", tensor, like.element().tag,
                     join(sizes, ", "));
}

/// The kernel serves exactly the calls that the graph was traced for.
std::string checks(const Flow& flow) {
  const auto count = [&](const char* op) {
    return std::ranges::count(flow.values, op, &Value::op);
  };
  std::string text =
      refusal({fmt::format("!has_arity(call, {}, {})", count("input"), count("output"))});
  std::vector<std::string> conditions;
  if (count("scalar") > 0)
    conditions.push_back(fmt::format("call->n_scalars != {}", count("scalar")));
  for (const Value& value : flow.values) {
    const auto attribute = [&](const char* name) { return to_text(value.attributes.at(name)); };
    if (value.op == "size") {
      text += fmt::format("  const int64_t {} = call->in[{}].shape[{}];\n", value.name,
                          attribute("input"), attribute("axis"));
      conditions.push_back(
          fmt::format("{0} < {1} || {0} > {2}", value.name, attribute("low"), attribute("high")));
      if (attribute("multiple") != "1")
        conditions.back() += fmt::format(" || {} % {} != 0", value.name, attribute("multiple"));
    } else if (value.op == "input" && !value.users.empty()) {
      conditions.push_back(mismatch("in[" + attribute("index") + ']', value));
    } else if (value.op == "output") {
      conditions.push_back(mismatch("out[" + attribute("index") + ']', flow[value.inputs[0]]));
    }
  }
  return conditions.empty() ? text : text + refusal(conditions);
}

/// The inputs whose gradients come of this launch, at once or through later ones.
std::vector<std::string> served_by(const Cover& cover, size_t place) {
  std::set<std::string> written = cover.launches()[place].writes;
  const auto is_written = [&](const std::string& buffer) { return written.contains(buffer); };
  for (const Launch& later : std::span(cover.launches()).subspan(place + 1)) {
    if (std::ranges::any_of(later.reads, is_written))
      written.insert(later.writes.begin(), later.writes.end());
  }
  std::vector<std::string> inputs;
  for (const auto& [input, buffer] : cover.gradients()) {
    if (is_written(buffer)) inputs.push_back(std::to_string(input));
  }
  return inputs;
}

/// It is skipped if no gradient that it serves is wanted.
std::string guarded_statement(const Cover& cover, size_t place) {
  const std::string& statement = cover.launches()[place].statement;
  const auto inputs = served_by(cover, place);
  if (inputs.size() == cover.gradients().size()) return statement;
  return fmt::format("  if (launches.wants({{{}}})) {{\n  {}}}\n", join(inputs, ", "),
                     replace_all(statement, "\n", "\n  "));
}

std::string plan_of(const Cover& cover, const std::string& type, const std::string& checked) {
  std::vector<std::string> hooks;
  std::string pointers;
  std::string launches;
  for (const Launch& launch : cover.launches()) {
    launches += guarded_statement(cover, hooks.size());
    hooks.push_back(launch.hooks);
  }
  for (const auto& pointer : cover.pointers()) pointers += "  " + pointer + '\n';
  return filled("plan", {{"hooks", join(hooks, "\n")},
                         {"type", type},
                         {"checks", checked},
                         {"pointers", pointers},
                         {"launches", launches}});
}

std::string in_namespace(const std::string& name, const std::string& text) {
  return fmt::format("\nnamespace {0} {{\n\n{1}\n}}  // namespace {0}\n", name, text);
}

std::string families_in(const Cover& cover) {
  std::vector<std::string> families;
  for (const Launch& launch : cover.launches()) families.push_back(launch.family);
  return join(families, " + ");
}

}  // namespace

std::string braced_list(const std::string& head, const std::vector<std::string>& items) {
  std::string text = head + '{';
  const size_t margin = text.size();
  size_t column = margin;
  for (size_t i = 0; i < items.size(); ++i) {
    if (i > 0) {
      const bool breaks = column + items[i].size() > kLineLength;
      text += breaks ? ",\n" + std::string(margin, ' ') : ", ";
      column = breaks ? margin : column + 2;
    }
    text += replace_all(items[i], "\n", '\n' + std::string(column, ' '));
    column += items[i].size();
  }
  return text + '}';
}

std::string families_of(const Covers& covers) {
  const std::string forward = families_in(covers.saving ? *covers.saving : covers.inference);
  return covers.backward ? forward + "; backward: " + families_in(*covers.backward) : forward;
}

std::string kernel_source(const Covers& covers) {
  const std::string checked = checks(covers.inference.flow());
  std::string plans = tunings_of({&covers.inference, covers.saving}, "") + '\n' +
                      plan_of(covers.inference, "Launches", checked);
  std::string entries = filled(covers.saving ? "entries_saving" : "entries", {});
  if (covers.saving) plans += in_namespace("saving", plan_of(*covers.saving, "Pass", checked));
  if (covers.backward) {
    plans += in_namespace("backward", tunings_of({covers.backward}, "Backward") + '\n' +
                                          plan_of(*covers.backward, "Pass", checked));
    entries += filled("entries_backward", {{"in", fmt::format("{:#b}", covers.kept_in)},
                                           {"out", fmt::format("{:#b}", covers.kept_out)}});
  }
  return filled("kernel", {{"families", families_of(covers)},
                           {"includes", includes_of(covers)},
                           {"plans", plans},
                           {"entries", entries}});
}

}  // namespace hawkeye::generate
