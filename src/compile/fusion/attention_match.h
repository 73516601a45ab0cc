#pragma once

#include "compile/fusion/match.h"

namespace lamina::compile::fusion {

/// The parts of softmax(masked(scale * Q K')) V, as a graph spells them.
struct AttentionMatch {
  /// Reshapes on the way may regroup the axes before the last two. `frame` is what those are, after
  /// broadcasting, where the value is read.
  struct Operand {
    ValueId value = kNoValue;
    Shape frame;
  };
  struct Mask {
    Operand operand;
    float value;  ///< See lamina.Attention for these two.
    bool hides = false;
  };
  /// A Mul or a Div of the scores by something that is the same for all keys, and so can be applied to Q.
  struct RowFactor {
    std::string op;
    Operand operand;
  };

  Operand q;
  Operand transposed_k;
  Operand v;
  Shape scores;  ///< At the softmax.
  float scale = 1;
  std::optional<RowFactor> row_factor;
  std::vector<Mask> masks;  ///< In the order in which they are applied.
  bool zeroes_nan_rows = false;
};

/// Looks back from the current node, as the product with V. Nothing else reads the scores or the weights.
std::optional<AttentionMatch> match_attention(const Rewriter& graph);

/// The axes before the last two.
Shape leading_axes(const Shape& shape);
/// Whether the node is a reshape that keeps the last two axes.
bool regroups(const Rewriter& graph, const Node& node);
/// The input of the Expand that makes the value, or else the value.
ValueId unexpanded(const Rewriter& graph, ValueId value);

}  // namespace lamina::compile::fusion
