#pragma once

#include "compile/rewriter.h"

namespace lamina::compile::fusion {

/// Replaces groups of nodes in a simplified draft by fewer that give the same results, up to rounding.
/// `drop_dead_nodes` is called before each pass and after the last.
void fuse(Rewriter& rewriter, FunctionRef<void()> drop_dead_nodes);

/// Looks rows up in a quantised table, and dequantises only those. It is a pass over the nodes as the model
/// gave them, since afterwards the whole table would have been folded into floats.
void keep_tables_quantized(Rewriter& rewriter);

/// Turns TensorFlow's space-to-batch spelling of a dilated convolution into one. It too comes before
/// lowering.
void fuse_atrous_convolutions(Rewriter& rewriter);

}  // namespace lamina::compile::fusion
