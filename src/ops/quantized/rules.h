#pragma once

// What the rules and lowerings of quantised operators share.

#include "ops/builder.h"
#include "ops/inference.h"

namespace lamina::ops::quantized {

/// The inputs of lamina.IntegerMatMul and lamina.IntegerConv; see kernels::IntegerProduct. Those after the
/// factors may be absent. A product with a scale may have the activation attributes of a float one.
enum IntegerInput : std::uint8_t {
  kA,
  kB,
  kAZero,
  kBZero,
  kOffset,
  kScale,
  kYZero,
  kBias,
  kResidual,
  kInputCount
};

/// Throws ModelError unless the input is absent or has one of these dtypes.
void check_dtype(const Inference& node, size_t index, std::string_view name,
                 std::initializer_list<DType> allowed);
/// Checks that an input is int8 or uint8, and that its zero point, if any, is the same.
void check_bytes(const Inference& node, size_t index, size_t zero, std::string_view name);
/// Requires that a shape broadcasts to `target` without enlarging it.
void require_fits(Inference& node, const Shape& shape, const Shape& target, std::string_view name);
/// Requires that an input is absent or has one element.
void require_single(Inference& node, size_t index, std::string_view name);

/// Runs another operator's shape rule, for a node with the given attributes, inputs (null if absent) and as
/// many outputs as this one.
Inference::Result infer_as(Inference& node, const std::string& op, std::span<const Type* const> inputs,
                           const Attributes& attributes);
/// The same for float32 inputs.
Inference::Result infer_as(Inference& node, const std::string& op, std::span<const Shape> shapes,
                           const Attributes& attributes);

/// The order of axes that moves the channels from the last place to the second, or back.
std::vector<int64_t> channel_order(size_t rank, bool to_last);
Shape permuted(const Shape& shape, const std::vector<int64_t>& order);

// These pass an absent value on, and add no node that would change nothing.
ValueId with_shape(Builder& builder, ValueId value, const Shape& shape);
ValueId with_dtype(Builder& builder, ValueId value, DType dtype);

}  // namespace lamina::ops::quantized
