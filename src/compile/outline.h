#pragma once

#include "compile/draft.h"

namespace lamina::compile {

/// The operator of the node that `outline_blocked` adds.
inline constexpr std::string_view kVariantOp = "lamina.Variant";

/// What must be known of an argument before a subgraph can be compiled.
using Guard = ops::Blocked;

/// Moves the blocked nodes, and all that depends on them, into the subgraph of one last node. Returns the
/// guards on its arguments: the subgraph is compiled once for each outcome of them.
std::vector<Guard> outline_blocked(Draft& draft);

}  // namespace lamina::compile
