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
/// Moves the Transpose that puts an image's channels last below a node that works in any order of axes.
bool sink_transpose(Rewriter& graph);
/// A channels-last convolution over one axis, spelt as one over two with a Reshape on each side.
bool squeeze_convolution(Rewriter& graph);
/// Two products with a softmax between them, and what scales or masks the scores.
bool fuse_attention(Rewriter& graph);
/// A rotary position embedding.
bool fuse_rotary(Rewriter& graph);
/// A matrix product between a Reshape that flattens its rows and one that restores them, as around a Gemm.
bool unflatten_product(Rewriter& graph);
/// Padding with zeros before a convolution.
bool fuse_padding(Rewriter& graph);
/// GELU, SiLU, HardSwish and Mish.
bool fuse_gated_activation(Rewriter& graph);
/// PRelu and LeakyRelu.
bool fuse_rectifier(Rewriter& graph);
/// LayerNorm and RMSNorm over any axes, and the scale and the shift that follow.
bool fuse_norm(Rewriter& graph);
/// A bias, a scale, a residual or an activation after a convolution or a matrix product. It may leave
/// `Draft::scaled_weights`, so no later pattern may read the elements of a product's weights.
bool fuse_epilogue(Rewriter& graph);
/// The conversion to float, scale, bias, residual and activation after a product of integers.
bool fuse_integer_epilogue(Rewriter& graph);
/// Elementwise nodes of one shape whose results nothing else reads. It hides them from all other patterns.
bool fuse_chain(Rewriter& graph);

/// A whole pass: of the nodes that compute the same from the same inputs, it keeps the first.
void merge_duplicates(Rewriter& rewriter);
/// A whole pass: small products of one left factor, such as queries, keys and values, become views of one.
void merge_sibling_products(Rewriter& rewriter);

}  // namespace lamina::compile::fusion
