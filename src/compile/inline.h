#pragma once

#include "compile/analyzer.h"

namespace lamina::compile {

/// Puts each subgraph that is always taken in the place of its node. Returns whether there was one; the
/// facts then no longer describe the graph.
bool inline_taken_subgraphs(Graph& graph, std::span<const NodeFacts> facts);

}  // namespace lamina::compile
