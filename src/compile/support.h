#pragma once

#include "compile/analyzer.h"

namespace lamina::compile {

/// Throws one UnsupportedError that lists everything in the graph and its subgraphs that Lamina cannot
/// run. Without `facts`, that is only the operators that it does not know.
void refuse_unsupported(const Graph& graph, const GraphFacts* facts);

}  // namespace lamina::compile
