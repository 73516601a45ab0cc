#include "compile/inline.h"

#include <utility>

namespace lamina::compile {
namespace {

std::optional<size_t> taken(const NodeFacts& facts) {
  return facts.op ? facts.op->taken_subgraph() : std::nullopt;
}

/// Appends a node to the graph, or what it stands for.
void append(Graph& graph, Node node, const NodeFacts& facts) {
  const std::optional<size_t> index = taken(facts);
  if (!index) return graph.nodes.push_back(std::move(node));

  const Graph& body = *node.subgraphs[*index];
  std::vector<ValueId> outer(body.values.size(), kNoValue);
  for (size_t input = 0; input < body.inputs.size(); ++input) {
    outer[body.inputs[input]] = node.inputs[node.inputs.size() - body.inputs.size() + input];
  }
  const auto move_out = [&](ValueId& value) {
    if (value == kNoValue) return;
    if (outer[value] == kNoValue) outer[value] = graph.add_value(body.values[value]);
    value = outer[value];
  };
  for (size_t position = 0; position < body.nodes.size(); ++position) {
    Node inner = body.nodes[position];
    std::for_each(inner.inputs.begin(), inner.inputs.end(), move_out);
    std::for_each(inner.outputs.begin(), inner.outputs.end(), move_out);
    append(graph, std::move(inner), facts.subgraphs[*index]->nodes[position]);
  }
  for (size_t output = 0; output < node.outputs.size(); ++output) {
    ValueId result = body.outputs[output];
    move_out(result);
    if (node.outputs[output] != kNoValue)
      graph.nodes.push_back({"Identity", node.label, {result}, {node.outputs[output]}});
  }
}

}  // namespace

bool inline_taken_subgraphs(Graph& graph, std::span<const NodeFacts> facts) {
  if (std::none_of(facts.begin(), facts.end(), [](const NodeFacts& node) { return taken(node).has_value(); }))
    return false;
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  for (size_t index = 0; index < nodes.size(); ++index) append(graph, std::move(nodes[index]), facts[index]);
  return true;
}

}  // namespace lamina::compile
