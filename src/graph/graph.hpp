#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/json.hpp"

// An op as a typed graph, as the oracle traces it. docs/graph.md lists the nodes.

namespace hawkeye {

/// Its place in the graph. A node's inputs come before it.
using NodeId = int;

struct Node {
  std::string op;
  std::string name;   ///< The op's own word for this value, if it has one: "hidden_states".
  std::string dtype;  ///< As in TensorInfo.
  Json shape = Json::array();  ///< Numbers, or sums of products of sizes: "2*B*T + 1".
  std::vector<NodeId> inputs;
  Json attributes = Json::object();
  std::string source;  ///< Where the user's code made it: "norms.py:8".
};
HAWKEYE_DECLARE_JSON(Node);

using Graph = std::vector<Node>;

/// "%7 = linear(%0, %1): bfloat16[T,4096]  # mlp.py:12"
std::string describe_node(const Graph& graph, NodeId id);

/// One line for each node.
std::string describe_graph(const Graph& graph);

/// Equal for graphs that differ only in their names and sources.
std::string graph_hash(const Graph& graph);

}  // namespace hawkeye
