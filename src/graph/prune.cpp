#include "graph/prune.h"

namespace lamina {

std::vector<bool> live_nodes(const Graph& graph, std::span<const ValueId> roots,
                             FunctionRef<void(size_t, std::vector<bool>&)> also_needs) {
  std::vector<bool> needed(graph.values.size());
  for (const ValueId root : roots) needed[root] = true;
  std::vector<bool> live(graph.nodes.size());
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    for (const ValueId output : node.outputs)
      live[index] = live[index] || (output != kNoValue && needed[output]);
    if (!live[index]) continue;
    also_needs(index, needed);
    for (const ValueId input : node.inputs) {
      if (input != kNoValue) needed[input] = true;
    }
  }
  return live;
}

void prune(Graph& graph) {
  keep_flagged(graph.nodes, live_nodes(graph, graph.outputs, [](size_t, std::vector<bool>&) {}));
}

}  // namespace lamina
