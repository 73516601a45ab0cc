#pragma once

#include "ops/builder.h"

namespace lamina::ops::transformer {

/// The steps that the transformer operators are lowered to. Those with one operand pass on kNoValue.
class Steps {
 public:
  /// Arithmetic is in `precision`, or else in that in which the first input's dtype is computed.
  explicit Steps(Builder& builder, DType precision = DType::undefined);

  Builder& builder() const { return builder_; }
  DType precision() const { return precision_; }
  Shape shape(ValueId value) const { return *builder_.type(value).shape; }
  DType dtype(ValueId value) const { return builder_.type(value).dtype; }

  ValueId input(size_t index) const { return builder_.input(index); }
  bool has_input(size_t index) const { return input(index) != kNoValue; }
  /// An input in the precision of the arithmetic.
  ValueId real_input(size_t index) const { return real(input(index)); }
  bool has_output(size_t index) const;
  /// Makes `value`, in that output's dtype, take the place of one of the node's outputs.
  void set_output(size_t index, ValueId value) const;

  ValueId operator()(const char* op, ValueIds inputs, Attributes attributes = {}) const;
  ValueId cast(ValueId value, DType to) const;
  ValueId real(ValueId value) const { return cast(value, precision_); }
  ValueId number(double value) const;
  /// An int64 scalar.
  ValueId integer(Expr value) const;
  /// 0, 1, ..., count - 1
  ValueId range(Expr count) const;
  /// `value`, plus `addend` if there is one.
  ValueId plus(ValueId value, ValueId addend) const;

  ValueId reshape(ValueId value, const Shape& to) const;
  ValueId expand(ValueId value, const Shape& to) const;
  ValueId transpose(ValueId value, std::vector<int64_t> permutation) const;
  ValueId narrow(ValueId value, int axis, Expr start, Expr length) const;
  /// `past`, if there is one, and then `value`.
  ValueId append(ValueId past, ValueId value, int axis) const;
  /// Adds `before` and `after` elements to the last axis.
  ValueId pad_last(ValueId value, Expr before, Expr after, double fill) const;

  /// [batch, length, heads * size] to [batch, length, heads, size]
  ValueId unflatten_heads(ValueId value, Expr heads) const;
  /// Swaps the axes of the heads and of the length.
  ValueId swap_heads(ValueId value) const { return transpose(value, {0, 2, 1, 3}); }
  /// [batch, length, heads * size] to [batch, heads, length, size]. A value that has 4 axes stays as it is.
  ValueId split_heads(ValueId value, Expr heads) const;
  /// [batch, length, heads, size] to [batch, length, heads * size]
  ValueId flatten_heads(ValueId value) const;

 private:
  Builder& builder_;
  DType precision_;
};

/// A rotary position embedding. The tables have an entry for each pair, and rows that are picked by
/// `positions`, [batch or 1, length]; without those they are [batch or 1, length, pairs].
struct Rotation {
  ValueId cos;
  ValueId sin;
  ValueId positions;
  int64_t rotated;
  bool interleaved;
};

/// Rotates `x`, which has 4 axes, with its heads along `head_axis`: 1 or 2.
ValueId rotate(const Steps& steps, ValueId x, int head_axis, const Rotation& rotation);

}  // namespace lamina::ops::transformer
