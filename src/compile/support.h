#pragma once

#include "compile/analyzer.h"

namespace lamina::compile {

/// A type that Lamina lacks. An importer puts a node that nothing implements in place of whatever has one.
struct MissingType {
  std::string_view kind;  ///< "Input", "Constant", or an operator.
  std::string_view type;  ///< Such as "the dtype string".
};
std::optional<MissingType> missing_type(const Node& node);

/// Throws one UnsupportedError that lists everything in the graph and its subgraphs that Lamina cannot
/// run. Without `facts`, that is only the operators that it does not know.
void refuse_unsupported(const Graph& graph, const GraphFacts* facts);

}  // namespace lamina::compile
