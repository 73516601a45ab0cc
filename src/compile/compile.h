#pragma once

#include "compile/program.h"
#include "compile/settings.h"

namespace lamina::compile {

/// Throws ModelError, UnsupportedError, or InputError for bounds that do not suit the graph.
Program compile(Graph graph, const DimBounds& bounds, const Settings& settings);

}  // namespace lamina::compile
