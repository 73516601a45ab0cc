#pragma once

#include "graph/graph.h"

namespace lamina::compile {

/// As `prune`, and also removes the results, carried values and captures of each If and Loop that nothing
/// needs, with the nodes inside that only they needed.
void prune_deeply(Graph& graph);

}  // namespace lamina::compile
