#pragma once

#include "compile/program.h"

namespace lamina {
class ThreadPool;
}

namespace lamina::compile {

struct Settings {
  ThreadPool* pool = nullptr;
  bool deterministic = false;
  /// False for a program that will be planned but never run.
  bool reads_weights = true;
  /// Makes no assumptions: for the rare inputs that break those of the usual compilation.
  bool cautious = false;
  /// False for a subgraph, whose results may be its arguments or its constants.
  bool detaches_outputs = true;
};

/// Throws ModelError, UnsupportedError, or InputError for bounds that do not suit the graph.
Program compile(Graph graph, const DimBounds& bounds, const Settings& settings);

}  // namespace lamina::compile
