#include "compile/dead_results.h"

#include <algorithm>

#include "graph/prune.h"

namespace lamina::compile {
namespace {

/// A Loop's trip count and condition, and its body's trip number and condition.
constexpr size_t kLoopHead = 2;

using Flags = std::vector<bool>;

template <class Values>
void keep(Values& values, size_t first, const Flags& flags) {
  for (size_t index = flags.size(); index-- > 0;) {
    if (!flags[index]) values.erase(values.begin() + static_cast<int64_t>(first + index));
  }
}

/// By value: whether one of the roots depends on it.
Flags needed_values(const Graph& graph, std::span<const ValueId> roots) {
  Flags needed(graph.values.size());
  for (const ValueId root : roots) needed[root] = true;
  const Flags live = live_nodes(graph, roots, [](size_t, Flags&) {});
  for (size_t index = 0; index < live.size(); ++index) {
    for (const ValueId input : graph.nodes[index].inputs) {
      if (live[index] && input != kNoValue) needed[input] = true;
    }
  }
  return needed;
}

/// Adds to `wanted` the carried values that the wanted results, or the condition, depend on.
void want_dependencies(const Graph& body, size_t carried, Flags& wanted) {
  for (bool grew = true; grew;) {
    std::vector<ValueId> roots = body.outputs;
    keep(roots, 1, wanted);
    const Flags needed = needed_values(body, roots);
    grew = false;
    for (size_t index = 0; index < carried; ++index) {
      if (!wanted[index] && needed[body.inputs[kLoopHead + index]]) wanted[index] = grew = true;
    }
  }
}

/// A node that does not fit its subgraphs is left for its shape rule to refuse.
bool is_well_formed(const Node& node, bool is_loop) {
  const auto captures = static_cast<size_t>(node.captures);
  const size_t own = node.inputs.size() - captures;
  if (is_loop ? own < kLoopHead || own - kLoopHead > node.outputs.size() : own != 1) return false;
  return std::ranges::all_of(node.subgraphs, [&](const std::shared_ptr<const Graph>& graph) {
    return graph->inputs.size() == (is_loop ? node.inputs.size() : captures) &&
           graph->outputs.size() == node.outputs.size() + (is_loop ? 1 : 0);
  });
}

void trim(Node& node, Flags wanted) {
  const bool is_loop = node.op == "Loop";
  if ((!is_loop && node.op != "If") || node.subgraphs.empty() || !is_well_formed(node, is_loop)) return;
  const auto captures = static_cast<size_t>(node.captures);
  const size_t carried = is_loop ? node.inputs.size() - captures - kLoopHead : 0;
  if (is_loop) want_dependencies(*node.subgraphs[0], carried, wanted);
  const Flags carries(wanted.begin(), wanted.begin() + static_cast<int64_t>(carried));

  std::vector<Graph> graphs;
  Flags is_read(captures);
  for (const std::shared_ptr<const Graph>& subgraph : node.subgraphs) {
    Graph& graph = graphs.emplace_back(*subgraph);
    keep(graph.outputs, is_loop ? 1 : 0, wanted);
    keep(graph.inputs, kLoopHead, carries);
    prune_deeply(graph);
    const Flags needed = needed_values(graph, graph.outputs);
    for (size_t index = 0; index < captures; ++index)
      is_read[index] = is_read[index] || needed[graph.inputs[graph.inputs.size() - captures + index]];
  }
  keep(node.outputs, 0, wanted);
  keep(node.inputs, kLoopHead, carries);
  keep(node.inputs, node.inputs.size() - captures, is_read);
  node.captures = static_cast<int>(std::ranges::count(is_read, true));
  for (size_t index = 0; index < graphs.size(); ++index) {
    keep(graphs[index].inputs, graphs[index].inputs.size() - captures, is_read);
    node.subgraphs[index] = std::make_shared<const Graph>(std::move(graphs[index]));
  }
}

}  // namespace

void prune_deeply(Graph& graph) {
  // The walk reads a node's inputs after this has trimmed them.
  const auto trim_live = [&](size_t index, Flags& needed) {
    Node& node = graph.nodes[index];
    if (node.subgraphs.empty()) return;
    Flags wanted;
    for (const ValueId output : node.outputs) wanted.push_back(output != kNoValue && needed[output]);
    trim(node, std::move(wanted));
  };
  keep_flagged(graph.nodes, live_nodes(graph, graph.outputs, trim_live));
}

}  // namespace lamina::compile
