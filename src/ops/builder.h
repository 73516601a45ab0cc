#pragma once

#include "graph/graph.h"
#include "graph/type.h"

namespace lamina::ops {

/// Replaces one inferred node by others. Each new node is inferred, folded and lowered as it is added.
class Builder {
 public:
  /// The node being replaced.
  virtual const Node& node() const = 0;
  virtual const Type& type(ValueId value) const = 0;

  /// The node that makes a value, or null. It is valid until another node is added.
  virtual const Node* producer(ValueId value) const = 0;
  /// True when memory matters more than time: an operator that needs whole rows should then lower into a
  /// pass that reduces them and a pass that applies the result, which can both be tiled.
  virtual bool is_frugal() const = 0;

  virtual ValueIds add_node(std::string op, ValueIds inputs, Attributes attributes, size_t output_count) = 0;
  virtual ValueId constant(Tensor tensor) = 0;
  /// A 1-D int64 tensor, such as a shape.
  virtual ValueId ints(std::span<const Expr> elements) = 0;
  /// Makes `value` take the place of one of the node's outputs. Does nothing for an absent output.
  virtual void replace_output(size_t index, ValueId value) = 0;

  ValueId input(size_t index) const { return node().input(index); }
  ValueId add(std::string op, ValueIds inputs, Attributes attributes = {}) {
    return add_node(std::move(op), std::move(inputs), std::move(attributes), 1)[0];
  }
  ValueId reshape(ValueId value, const Shape& shape) {
    return add("Reshape", {value, ints(shape)}, {{"allowzero", int64_t{1}}});
  }

 protected:
  ~Builder() = default;
};

}  // namespace lamina::ops
