#include "graph/graph.hpp"

#include <fmt/format.h>

#include "support/text.hpp"

namespace hawkeye {

HAWKEYE_DEFINE_JSON(Node, op, name, dtype, shape, inputs, attributes, source)

namespace {

std::string without_quotes(const Json& value) { return replace_all(to_text(value), "\"", ""); }

}  // namespace

std::string describe_node(const Graph& graph, NodeId id) {
  const Node& node = graph.at(id);
  std::vector<std::string> arguments;
  arguments.reserve(node.inputs.size() + node.attributes.size());
  for (const NodeId input : node.inputs) arguments.push_back(fmt::format("%{}", input));
  for (const auto& [name, value] : node.attributes.items()) {
    arguments.push_back(name + '=' + without_quotes(value));
  }
  const std::string remark = trim(node.name + ' ' + node.source);
  return fmt::format("%{} = {}({}): {}{}{}", id, node.op, join(arguments, ", "), node.dtype,
                     without_quotes(node.shape), remark.empty() ? "" : "  # " + remark);
}

std::string describe_graph(const Graph& graph) {
  std::string text;
  for (NodeId id = 0; id < std::ssize(graph); ++id) text += describe_node(graph, id) + '\n';
  return text;
}

std::string graph_hash(const Graph& graph) {
  Json essence = Json::array();
  for (const Node& node : graph) {
    essence.push_back({node.op, node.dtype, node.shape, node.inputs, node.attributes});
  }
  return sha256(to_text(essence));
}

}  // namespace hawkeye
