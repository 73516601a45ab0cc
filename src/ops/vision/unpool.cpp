#include <cstring>

#include "ops/layout/rules.h"
#include "ops/math/checks.h"
#include "ops/vision/families.h"
#include "ops/window.h"

namespace lamina::ops {
namespace {

void check_indices(Inference& node) {
  if (node.dtype(1) != DType::int64)
    fail<ModelError>("the indices must be int64, not {}", name_of(node.dtype(1)));
  const Shape indices = node.shape(1, node.rank(0));
  for (size_t axis = 0; axis < indices.size(); ++axis)
    node.require(equal(indices[axis], node.shape(0)[axis]), "the indices must have the shape of the values");
}

/// Puts values at row-major positions among zeros of a given shape.
class Place final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    check_indices(node);
    const Shape shape = layout::list_input(node, 2, "shape");
    node.require(
        logical_or(logical_not(layout::has_no_elements(shape)), layout::has_no_elements(node.shape(0))),
        "an empty output has no place for a value");
    node.set_output(0, node.dtype(0), shape);
  }

  Layout layout(const Operands& /*operands*/) const override { return {.row_major = true}; }

  void run(const Call& call) const override {
    const View& output = call.outputs[0];
    const int64_t size = size_of(output.dtype);
    const int64_t places = checked_product(output.shape);
    const int64_t count = checked_product(call.inputs[0].shape);
    std::memset(output.origin, 0, places * size);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t place = call.inputs[1].data<int64_t>()[i];
      if (place < 0 || place >= places)
        fail<InputError>("index {} is out of range for an output of {} elements", place, places);
      std::memcpy(output.origin + place * size, call.inputs[0].origin + i * size, size);
    }
  }
};

class MaxUnpool final : public Operator {
 public:
  void infer(Inference& node) override {
    covered_ = shape_with_channels(node);
    check_indices(node);
    const Attributes& attributes = node.attributes();
    const size_t axes = covered_.size() - 2;
    if (!attributes.has("kernel_shape")) fail<ModelError>("attribute 'kernel_shape' is missing");
    const Dims taps = list_attribute(attributes, "kernel_shape", axes, 1);
    const Dims strides = list_attribute(attributes, "strides", axes, 1);
    const Placement placement(attributes, axes, true);
    for (size_t axis = 0; axis < axes; ++axis)
      covered_[2 + axis] =
          placement.transposed(node, axis, covered_[2 + axis], taps[axis], strides[axis]).size;
    shape_ = node.has_input(2) ? layout::list_input(node, 2, "output_shape", covered_.size()) : covered_;
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      node.require(axis < 2 ? equal(shape_[axis], covered_[axis]) : less_equal(0, shape_[axis]),
                   "'output_shape' must keep the batch and the channels, and must not be negative");
    }
    node.set_output(0, node.dtype(0), shape_);
  }

  /// The standard's cases count indices in the part that the windows cover, and pad that to `output_shape`.
  /// But MaxPool counts them in its whole input, which is what `output_shape` is there to restore.
  bool lower(Builder& builder) const override {
    const Node* source = builder.producer(builder.input(1));
    const Shape& counted = source != nullptr && source->op == "MaxPool" ? shape_ : covered_;
    ValueId result = builder.add("lamina.Place", {builder.input(0), builder.input(1), builder.ints(counted)});
    if (counted != shape_) {
      Shape pads(shape_.size(), Expr(0));
      for (size_t axis = 0; axis < shape_.size(); ++axis) pads.push_back(shape_[axis] - counted[axis]);
      result = builder.add("Pad", {result, builder.ints(pads)});
    }
    builder.replace_output(0, result);
    return true;
  }

 private:
  Shape covered_;
  Shape shape_;
};

}  // namespace

void register_unpool(Registry& registry) {
  registry.add<MaxUnpool>("MaxUnpool", {2, 3});
  registry.add<Place>("lamina.Place", {3, 3});
}

}  // namespace lamina::ops
