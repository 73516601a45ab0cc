#pragma once

#include "compile/rewriter.h"

namespace lamina::compile::fusion {

/// A pattern is offered each node in turn, as the last of a group, and looks back through producers. It
/// either replaces the node's outputs and returns true, or adds nothing and returns false.
using Pattern = bool (*)(Rewriter& graph);

/// Nodes that change nothing, such as a product with 1.
bool drop_no_op(Rewriter& graph);
/// A Reshape of a Reshape, and a Transpose of a Transpose.
bool merge_views(Rewriter& graph);
/// Two products with a softmax between them, and what scales or masks the scores.
bool fuse_attention(Rewriter& graph);
/// A rotary position embedding.
bool fuse_rotary(Rewriter& graph);

}  // namespace lamina::compile::fusion
