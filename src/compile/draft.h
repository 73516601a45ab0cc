#pragma once

#include <unordered_map>

#include "compile/analyzer.h"
#include "graph/graph.h"

namespace lamina::compile {

/// `source * factors`, in float32. It is computed only when it is packed, so that it is never resident.
struct ScaledWeights {
  Tensor source;
  Tensor factors;  ///< Broadcasts to the source.
};

/// A graph under compilation, with what inference knows of it.
struct Draft {
  Graph graph;
  /// By value. These, not the graph, hold the constants. A deque, so that lowering can keep references.
  Types types;
  std::vector<NodeFacts> facts;  ///< By node.
  /// Factors of products, whose `constant` has the right shape and nothing else.
  std::unordered_map<ValueId, ScaledWeights> scaled_weights;

  ValueId add_value(Type type) {
    types.push_back(std::move(type));
    return graph.add_value();
  }
};

}  // namespace lamina::compile
