#pragma once

#include <optional>

#include "compile/rewriter.h"

namespace lamina::compile::fusion {

/// A copy of a convolution or a matrix product in float32, to be changed and added again in its fused form:
/// `activation(alpha * product + bias + residual)`.
struct Product {
  enum class Kind : std::uint8_t { convolution, transposed_convolution, matrix };

  /// The product that makes the value, if it has no other reader.
  static std::optional<Product> of(const Rewriter& graph, ValueId value);
  /// The new node keeps the product's label.
  ValueId add_to(Rewriter& graph) const;

  bool has_activation() const { return attributes.has("activation"); }
  /// The axis of the output along which the bias runs.
  size_t column_axis() const { return kind == Kind::matrix ? shape.size() - 1 : 1; }

  Kind kind;
  std::string label;
  Shape shape;
  Attributes attributes;
  ValueId input;
  ValueId weights;
  ValueId bias;
  ValueId residual;
  ValueId slope;
};

}  // namespace lamina::compile::fusion
