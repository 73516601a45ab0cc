#pragma once

#include "compile/rewriter.h"

namespace lamina::compile::fusion {

/// Replaces groups of nodes in a simplified draft by fewer that give the same results, up to rounding.
/// `drop_dead_nodes` is called before each pass and after the last.
void fuse(Rewriter& rewriter, FunctionRef<void()> drop_dead_nodes);

}  // namespace lamina::compile::fusion
