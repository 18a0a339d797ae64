#include "synth/graph.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "support/assets.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace hawkeye::synth {
namespace {

constexpr double kLargestElementCount = 1 << 24;

using Fillings = std::map<std::string, std::string>;

std::string fill(std::string_view pattern, const Fillings& fillings) {
  std::string text(pattern);
  for (const auto& [name, value] : fillings) text = replace_all(text, "{" + name + "}", value);
  return text;
}

std::string size_list(const Sizes& sizes) { return fmt::format("{}", fmt::join(sizes, ", ")); }

std::string input_line(const std::string& sizes) {
  return fmt::format("        torch.randn(BATCH, {}, dtype=DTYPE),\n", sizes);
}

int64_t whole_number(const Json& value, const std::string& what) {
  if (!value.is_number_integer() || std::abs(value.get<double>()) > kLargestSize) {
    throw bad_input("{} must be a whole number of at most {}.", what, kLargestSize);
  }
  return value.get<int64_t>();
}

void require_modest(const Sizes& sizes) {
  if (element_count(sizes) <= kLargestElementCount) return;
  throw bad_input("[{}] has over {} elements.", size_list(sizes), kLargestElementCount);
}

}  // namespace

Graph::Graph(Sizes input) : input_(std::move(input)) {
  if (input_.empty() || input_.size() > 3 || std::ranges::min(input_) < 1) {
    throw bad_input("`input` must be one to three positive sizes.");
  }
  require_modest(input_);
}

Graph Graph::from_json(const Json& json) {
  const auto is_list = [&](const char* name) {
    return json.contains(name) && json[name].is_array() && !json[name].empty();
  };
  if (!is_list("input") || !is_list("steps")) {
    throw bad_input("the arguments must be a JSON object with the lists `input` and `steps`.");
  }
  Sizes input;
  for (const auto& size : json["input"]) input.push_back(whole_number(size, "a size"));
  Graph graph(std::move(input));
  for (const auto& step : json["steps"]) {
    if (!step.contains("operator") || !step["operator"].is_string()) {
      throw bad_input("each step must be an object with the name of an `operator`.");
    }
    Options options;
    for (const auto& entry : step.items()) {
      if (entry.key() == "operator" || entry.value().is_null()) continue;
      options[entry.key()] = whole_number(entry.value(), "`" + clip(entry.key(), 80) + "`");
    }
    graph.add(find_operator(step["operator"]), std::move(options));
  }
  return graph;
}

void Graph::add(const Operator& op, Options options) {
  if (steps_.size() == kMostSteps) throw bad_input("a task has at most {} steps.", kMostSteps);
  Sizes out = op.output(output(), options);
  require_modest(out);
  steps_.push_back({&op, std::move(options), output(), std::move(out)});
}

Json Graph::to_json() const {
  Json steps = Json::array();
  for (const auto& step : steps_) {
    steps.push_back(step.options);
    steps.back()["operator"] = step.op->name;
  }
  return {{"input", input_}, {"steps", steps}};
}

std::string Graph::name() const {
  std::string name;
  for (const auto& step : steps_) name += (name.empty() ? "" : "_") + step.op->name;
  return name;
}

double Graph::flops() const {
  double total = 0;
  for (const auto& step : steps_) total += step.op->flops(step.in, step.out, step.options);
  return total;
}

double Graph::elements_moved() const {
  double total = 0;
  for (const auto& step : steps_) {
    total += element_count(step.in) * (step.op->input.empty() ? 1 : 2) + element_count(step.out);
  }
  return total;
}

double Graph::largest_tensor() const {
  double largest = element_count(input_);
  for (const auto& step : steps_) largest = std::max(largest, element_count(step.out));
  return largest;
}

std::string Graph::render(int64_t batch, const std::string& dtype) const {
  Fillings file = {{"batch", std::to_string(batch)},
                   {"dtype", dtype},
                   {"arguments", "x"},
                   {"inputs", input_line(size_list(input_))},
                   {"members", ""}};
  std::vector<std::string> names;
  for (const auto& step : steps_) {
    const Operator& op = *step.op;
    names.push_back(op.name);
    const std::string label = fmt::format("{}_{}", op.name, names.size());
    Fillings values = {{"self", "self." + label}, {"input", label}, {"sizes", size_list(step.in)}};
    if (!step.in.empty()) {
      values["first"] = std::to_string(step.in.front());
      values["last"] = std::to_string(step.in.back());
    }
    for (const auto& [option, value] : step.options) values[option] = std::to_string(value);
    if (step.options.contains("kernel")) {
      values["padding"] = std::to_string((step.options.at("kernel") - 1) / 2);
    }
    if (!op.member.empty()) {
      file["members"] += fmt::format("        self.{} = {}\n", label, fill(op.member, values));
    }
    if (!op.input.empty()) {
      file["arguments"] += ", " + label;
      file["inputs"] += input_line(fill(op.input, values));
    }
    file["forward"] += fmt::format("        x = {}\n", fill(op.forward, values));
  }
  if (!file["members"].empty()) file["members"] += "        self.to(DTYPE)\n";
  file["imports"] = contains(file["forward"], "F.") ? "import torch.nn.functional as F\n" : "";
  file["summary"] = join(names, ", then ");
  return fill(asset_text("src/synth/task.py.in"), file);
}

std::string graph_key(const std::vector<std::string>& aten_operators) {
  static const std::set<std::string> moves = {"_to_copy", "_unsafe_view", "clone",
                                              "copy",     "empty",        "empty_like"};
  static const std::set<std::string> products = {"mm", "addmm", "bmm", "baddbmm"};
  std::vector<std::string> kept;
  for (const auto& name : aten_operators) {
    if (!moves.contains(name)) kept.push_back(products.contains(name) ? "matmul" : name);
  }
  return join(kept, " ");
}

}  // namespace hawkeye::synth
