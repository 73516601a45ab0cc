#pragma once

#include <span>
#include <vector>

#include "base/function_ref.h"
#include "graph/graph.h"

namespace lamina {

/// For each node, whether any of `roots` depends on it. `also_needs(node, needed)` may flag values that a
/// live node needs besides its inputs.
std::vector<bool> live_nodes(const Graph& graph, std::span<const ValueId> roots,
                             FunctionRef<void(size_t, std::vector<bool>&)> also_needs);

/// Removes the nodes on which no output depends.
void prune(Graph& graph);

/// Removes the items whose flag is false.
template <class T>
void keep_flagged(std::vector<T>& items, const std::vector<bool>& flags) {
  size_t kept = 0;
  for (size_t index = 0; index < items.size(); ++index) {
    if (!flags[index]) continue;
    if (kept != index) items[kept] = std::move(items[index]);
    ++kept;
  }
  items.resize(kept);
}

}  // namespace lamina
