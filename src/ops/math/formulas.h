#pragma once

#include "kernels/math/convert.h"
#include "ops/builder.h"
#include "ops/math/checks.h"

namespace lamina::ops {

struct Statistics {
  ValueId mean;
  ValueId variance;
};

/// `x * scale + shift`
struct Affine {
  ValueId scale;
  ValueId shift;
};

/// Builds arithmetic in the precision of the first input's statistics.
class Formulas {
 public:
  explicit Formulas(Builder& builder)
      : builder_(builder),
        shape_(*builder.type(builder.input(0)).shape),
        dtype_(kernels::computed_as(builder.type(builder.input(0)).dtype)) {}

  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }

  ValueId operator()(const char* op, ValueId a, ValueId b) const { return builder_.add(op, {a, b}); }
  ValueId number(double value) const { return builder_.constant(scalar(dtype_, value)); }

  ValueId cast(ValueId value, DType dtype) const {
    if (builder_.type(value).dtype == dtype) return value;
    return builder_.add("Cast", {value}, {{"to", static_cast<int64_t>(dtype)}});
  }

  /// One of the node's inputs, in the precision of the arithmetic.
  ValueId input(size_t index) const { return cast(builder_.input(index), dtype_); }

  /// Makes a number for each channel, or for each sample and channel, broadcast against the first input.
  ValueId per_channel(ValueId value, Expr samples = 1) const {
    Shape shape(shape_.size(), 1);
    if (rank() >= 2) {
      shape[0] = samples;
      shape[1] = shape_[1];
    }
    return builder_.reshape(value, shape);
  }

  Statistics moments(ValueId value, std::vector<int64_t> axes) const {
    const ValueIds outputs = builder_.add_node("lamina.Moments", {value}, {{"axes", std::move(axes)}}, 2);
    return {outputs[0], outputs[1]};
  }

  /// Keeps the dims.
  ValueId reduce(const char* op, ValueId value, DimSpan axes) const {
    return (*this)(op, value, builder_.constant(int_list(axes)));
  }

  /// Makes `value`, in that output's dtype, take the place of one of the node's outputs.
  void replace_output(size_t index, ValueId value) const {
    const ValueIds outputs = builder_.node().outputs;
    if (index >= outputs.size() || outputs[index] == kNoValue) return;
    builder_.replace_output(index, cast(value, builder_.type(outputs[index]).dtype));
  }

  /// `(x - mean) / sqrt(variance + epsilon) * gain + bias`
  Affine standardizing(Statistics statistics, double epsilon, ValueId gain, ValueId bias) const {
    const ValueId deviation = builder_.add("Sqrt", {(*this)("Add", statistics.variance, number(epsilon))});
    const ValueId scale = (*this)("Div", gain, deviation);
    return {scale, (*this)("Sub", bias, (*this)("Mul", statistics.mean, scale))};
  }

  void apply(Affine affine) const {
    builder_.replace_output(0,
                            builder_.add("lamina.MulAdd", {builder_.input(0), affine.scale, affine.shift}));
  }

 private:
  Builder& builder_;
  Shape shape_;
  DType dtype_;
};

}  // namespace lamina::ops
