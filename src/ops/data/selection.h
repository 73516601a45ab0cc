#pragma once

#include "ops/inference.h"
#include "ops/operator.h"

// What the operators that pick some of their input's elements have in common.
namespace lamina::ops::data {

/// An operator from tensors to tensors, whose sizes depend on the inputs' elements. On small constants it
/// runs at load, so that its results are constants too.
class Selection : public DynamicOperator {
 public:
  void infer(Inference& node) final;
  void run(const DynamicCall& call) const final;

 protected:
  /// Checks the node and keeps its attributes.
  virtual void check(Inference& node) = 0;
  /// The shape rule, for inputs that are not all constants.
  virtual void infer_shapes(Inference& node) = 0;
  /// Inputs are aligned and row-major, and false if absent. Returns every output that the operator has.
  virtual std::vector<Tensor> compute(std::span<const Tensor> inputs) const = 0;
};

/// A size from `least` to `most`: a new symbol, unless the two agree.
Expr size_between(Inference& node, std::string_view why, int64_t least, Expr most);

/// An input, aligned and row-major, if it is a constant small enough to read at load.
Tensor small_constant(const Type& type);

/// Cuts a row-major tensor into slices along an axis, or without one, into its elements.
class Slicing {
 public:
  Slicing() = default;
  /// Reads the `axis` attribute, which applies to the first input.
  explicit Slicing(Inference& node);

  /// A tensor seen as [outer, slices, inner].
  struct Extents {
    int64_t outer;
    int64_t slices;
    int64_t inner;
  };
  Extents extents(const Tensor& tensor) const;
  const std::optional<int>& axis() const { return axis_; }

  Expr count(const Shape& shape) const;
  /// The shape of `count` slices.
  Shape shape(Shape whole, Expr count) const;
  Tensor take(const Tensor& tensor, DimSpan positions) const;

 private:
  std::optional<int> axis_;
};

}  // namespace lamina::ops::data
