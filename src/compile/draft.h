#pragma once

#include "compile/analyzer.h"
#include "graph/graph.h"

namespace lamina::compile {

/// A graph under compilation, with what inference knows of it.
struct Draft {
  Graph graph;
  /// By value. These, not the graph, hold the constants. A deque, so that lowering can keep references.
  Types types;
  std::vector<NodeFacts> facts;  ///< By node.

  ValueId add_value(Type type) {
    types.push_back(std::move(type));
    return graph.add_value();
  }
};

}  // namespace lamina::compile
