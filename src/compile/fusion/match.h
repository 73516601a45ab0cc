#pragma once

#include <optional>
#include <string_view>

#include "compile/rewriter.h"
#include "kernels/activation.h"

// Questions that patterns ask. Each takes kNoValue too. A node that one returns is valid until a node is
// added.
namespace lamina::compile::fusion {

/// The node that makes the value as its first output, if it is an `op`.
const Node* made_by(const Rewriter& graph, ValueId value, std::string_view op);
/// The value's producer, if it has no other output and the value has one reader, so that fusing removes it.
const Node* sole_producer(const Rewriter& graph, ValueId value);
const Node* sole_producer(const Rewriter& graph, ValueId value, std::string_view op);

/// Only for an operand of a planned node, whose rank is always known. Shapes that compare equal are equal at
/// every size; others may be.
inline const Shape& shape_of(const Rewriter& graph, ValueId value) { return *graph.type(value).shape; }
bool is_float32(const Rewriter& graph, ValueId value);

/// The number in a constant of one element. It may have any rank, and so raise that of a result.
std::optional<double> scalar_of(const Rewriter& graph, ValueId value);
/// Whether two numbers could be one constant, rounded to float32 in different ways.
bool is_near(double a, double b);

/// A Mul or a Div that gives `value * factor`, for a finite scalar constant, and keeps the value's shape.
struct Scaled {
  ValueId value;
  double factor;
};
std::optional<Scaled> as_scaled(const Rewriter& graph, const Node& node);

/// The activation that the node applies to its first input, in float32; or none.
kernels::Activation activation_of(const Rewriter& graph, const Node& node);

/// Reshape, Flatten, Squeeze or Unsqueeze.
bool is_reshape(const Node& node);
/// For each output axis of a Transpose, the input's.
std::vector<int64_t> permutation_of(const Rewriter& graph, const Node& transpose);

/// Adds a Reshape, if one is needed, to a shape that the caller knows to have as many elements.
ValueId reshaped(Rewriter& graph, ValueId value, const Shape& shape);

/// Makes `value` take the place of the current node's first output. Returns true.
inline bool replace_with(Rewriter& graph, ValueId value) {
  graph.replace_output(0, value);
  return true;
}

}  // namespace lamina::compile::fusion
