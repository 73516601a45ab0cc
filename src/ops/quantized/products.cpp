// The matrix products and convolutions of 8-bit integers, as models write them.

#include "ops/layout/rules.h"
#include "ops/quantized/families.h"
#include "ops/quantized/rules.h"

namespace lamina::ops::quantized {
namespace {

constexpr size_t kAbsent = 99;

/// Which input of an operator plays each part.
struct Parts {
  size_t a = 0;
  size_t a_scale = kAbsent;
  size_t a_zero = kAbsent;
  size_t b = 1;
  size_t b_scale = kAbsent;
  size_t b_zero = kAbsent;
  size_t y_scale = kAbsent;
  size_t y_zero = kAbsent;
  size_t offset = kAbsent;  ///< An int32 bias, added before scaling.
  size_t bias = kAbsent;    ///< A float one, added after.
};

class Product : public Operator {
 protected:
  explicit Product(const Parts& parts) : parts_(parts) {}
  const Parts& parts() const { return parts_; }

  DType infer_dtype(Inference& node) const {
    if (node.has_input(parts_.y_scale) != node.has_input(parts_.y_zero))
      fail<ModelError>("the output needs both a scale and a zero point, or neither");
    for (const size_t input : {parts_.a_scale, parts_.b_scale, parts_.y_scale, parts_.bias})
      check_dtype(node, input, "a scale or a bias", {DType::float32, DType::float16, DType::bfloat16});
    check_dtype(node, parts_.offset, "the bias", {DType::int32});
    const DType dtype = node.has_input(parts_.y_zero)    ? node.dtype(parts_.y_zero)
                        : node.has_input(parts_.b_scale) ? node.dtype(parts_.b_scale)
                                                         : DType::int32;
    node.output(0).dtype = dtype;
    require_single(node, parts_.y_scale, "y_scale");
    require_single(node, parts_.y_zero, "y_zero_point");
    return dtype;
  }

  /// What the sums are multiplied by; kNoValue if they stay integers.
  ValueId multiplier(Builder& builder, ValueId a_scale, ValueId b_scale) const {
    if (b_scale == kNoValue) return kNoValue;
    const ValueId product = builder.add("Mul", {a_scale, b_scale});
    const ValueId y_scale = single(builder, parts_.y_scale);
    return y_scale == kNoValue ? product : builder.add("Div", {product, y_scale});
  }

  static ValueId single(Builder& builder, size_t input) {
    return with_shape(builder, builder.input(input), {});
  }

 private:
  Parts parts_;
};

class MatrixProduct final : public Product {
 public:
  /// A dynamic product quantises its first factor itself.
  enum class Kind : std::uint8_t { matmul, dynamic, gemm };
  MatrixProduct(const Parts& parts, Kind kind) : Product(parts), kind_(kind) {}

  void infer(Inference& node) override {
    const DType dtype = infer_dtype(node);
    // Only QLinearMatMul takes float8.
    in_floats_ = kind_ == Kind::matmul && node.has_input(parts().y_zero) &&
                 (is_narrow(dtype) || is_narrow(node.dtype(parts().a)) || is_narrow(node.dtype(parts().b)));
    if (kind_ == Kind::dynamic) check_dtype(node, parts().a, "A", {DType::float32});
    if (!in_floats_ && kind_ != Kind::dynamic) check_bytes(node, parts().a, parts().a_zero, "A");
    if (!in_floats_) check_bytes(node, parts().b, parts().b_zero, "B");

    for (const size_t side : {0, 1}) {
      const size_t input = side == 0 ? parts().a : parts().b;
      factors_[side] = kind_ == Kind::gemm ? node.shape(input, 2) : node.shape(input);
      transposes_[side] = kind_ == Kind::gemm && node.attributes().get_flag(side == 0 ? "transA" : "transB");
      if (transposes_[side]) std::swap(factors_[side][0], factors_[side][1]);
    }
    shape_ = *infer_as(node, "MatMul", factors_, {}).outputs[0].shape;
    if (factors_[0].size() == 1) factors_[0].insert(factors_[0].begin(), 1);
    if (factors_[1].size() == 1) factors_[1].push_back(1);

    Shape rows = factors_[0];
    Shape columns = factors_[1];
    rows.back() = columns[columns.size() - 2] = 1;
    for (const size_t input : {parts().a_scale, parts().a_zero}) {
      if (node.has_input(input))
        require_fits(node, by_row(node.shape(input)), rows, "a scale or zero point of A");
    }
    for (const size_t input : {parts().b_scale, parts().b_zero}) {
      if (node.has_input(input)) require_fits(node, node.shape(input), columns, "a scale or zero point of B");
    }
    for (const size_t input : {parts().offset, parts().bias}) {
      if (node.has_input(input)) require_fits(node, node.shape(input), shape_, "the bias");
    }
    node.set_output(0, dtype, shape_);
  }

  bool lower(Builder& builder) const override {
    const auto factor = [&](size_t side, size_t input) {
      return transposes_[side] ? layout::transpose(builder, builder.input(input), {1, 0})
                               : with_shape(builder, builder.input(input), factors_[side]);
    };
    const auto of_rows = [&](size_t input) {
      const ValueId value = builder.input(input);
      return value == kNoValue ? value : with_shape(builder, value, by_row(*builder.type(value).shape));
    };
    ValueIds a{factor(0, parts().a), of_rows(parts().a_scale), of_rows(parts().a_zero)};
    const ValueIds b{factor(1, parts().b), builder.input(parts().b_scale), builder.input(parts().b_zero)};
    if (kind_ == Kind::dynamic) a = builder.add_node("DynamicQuantizeLinear", {a[0]}, {}, 3);
    if (const float alpha = kind_ == Kind::gemm ? builder.node().attributes.get_float("alpha", 1) : 1;
        alpha != 1)
      a[1] = builder.add("Mul", {a[1], builder.constant(scalar(DType::float32, alpha))});

    ValueId y = kNoValue;
    if (in_floats_) {
      y = builder.add("MatMul", {builder.add("lamina.Dequantize", a), builder.add("lamina.Dequantize", b)});
      y = builder.add("QuantizeLinear",
                      {y, single(builder, parts().y_scale), single(builder, parts().y_zero)});
    } else {
      y = builder.add("lamina.IntegerMatMul",
                      {a[0], b[0], a[2], b[2], builder.input(parts().offset), multiplier(builder, a[1], b[1]),
                       single(builder, parts().y_zero), builder.input(parts().bias)});
    }
    builder.replace_output(0, with_shape(builder, y, shape_));
    return true;
  }

 private:
  /// A vector has an element for each row.
  static Shape by_row(const Shape& shape) { return shape.size() == 1 ? Shape{shape[0], 1} : shape; }

  Kind kind_;
  bool in_floats_ = false;
  std::array<bool, 2> transposes_{};
  std::array<Shape, 2> factors_;  ///< As matrices.
  Shape shape_;
};

class Convolution final : public Product {
 public:
  explicit Convolution(const Parts& parts) : Product(parts) {}

  void infer(Inference& node) override {
    const DType dtype = infer_dtype(node);
    check_bytes(node, parts().a, parts().a_zero, "the input");
    check_bytes(node, parts().b, parts().b_zero, "the filter");
    check_dtype(node, parts().y_zero, "the output's zero point", {DType::int8, DType::uint8});
    require_single(node, parts().a_scale, "x_scale");
    require_single(node, parts().a_zero, "x_zero_point");
    channels_last_ = node.attributes().get_flag("channels_last");
    std::array factors{node.shape(parts().a), node.shape(parts().b)};
    if (channels_last_) factors[0] = permuted(factors[0], channel_order(factors[0].size(), false));
    const Shape shape = *infer_as(node, "Conv", factors, node.attributes()).outputs[0].shape;
    filter_ = factors[1];
    for (const size_t input : {parts().b_scale, parts().b_zero, parts().offset}) {
      if (node.has_input(input))
        require_fits(node, node.shape(input), {shape[1]}, "a scale, zero point or bias");
    }
    node.set_output(0, dtype, channels_last_ ? permuted(shape, channel_order(shape.size(), true)) : shape);
  }

  bool lower(Builder& builder) const override {
    const size_t rank = filter_.size();
    ValueId x = builder.input(parts().a);
    if (channels_last_) x = layout::transpose(builder, x, channel_order(rank, false));
    Attributes attributes = builder.node().attributes;
    attributes.erase("activation");
    const ValueId scale =
        multiplier(builder, single(builder, parts().a_scale), by_channel(builder, parts().b_scale, rank - 1));
    ValueId y = kNoValue;
    if (suits_floats(builder)) {
      y = convolve_floats(builder, x, scale, attributes);
    } else {
      y = builder.add("lamina.IntegerConv",
                      {x, builder.input(parts().b), single(builder, parts().a_zero),
                       by_channel(builder, parts().b_zero, rank - 1),
                       by_channel(builder, parts().offset, rank - 1), scale, single(builder, parts().y_zero)},
                      attributes);
    }
    builder.replace_output(0, channels_last_ ? layout::transpose(builder, y, channel_order(rank, true)) : y);
    return true;
  }

 private:
  /// A scalar or a vector, along the first of `rank` axes.
  static ValueId by_channel(Builder& builder, size_t input, size_t rank) {
    const ValueId value = builder.input(input);
    if (value == kNoValue) return value;
    Shape shape = *builder.type(value).shape;
    shape.resize(rank, 1);
    return with_shape(builder, value, shape);
  }

  /// Small groups, such as a depthwise convolution's, would leave the integer kernel's panels nearly empty.
  /// The float kernels suit them, and are exact while every sum is an integer below 2^24.
  bool suits_floats(const Builder& builder) const {
    constexpr int64_t kFewOutputs = 8;
    const std::optional<Dims> filter = static_dims(filter_);
    const int64_t groups = builder.node().attributes.get_int("group", 1);
    if (!filter || groups == 1 || (*filter)[0] / groups > kFewOutputs) return false;
    double largest = 0;
    if (const ValueId offset = builder.input(parts().offset); offset != kNoValue) {
      const Tensor& constant = builder.type(offset).constant;
      if (!constant || filter_[0] != constant.size() || constant.shape().empty()) return false;
      for (const double term : to_doubles(constant)) largest = std::max(largest, std::abs(term));
    }
    return largest + 255.0 * 255.0 * static_cast<double>(checked_product(DimSpan(*filter).subspan(1))) <=
           0x1p24;
  }

  ValueId convolve_floats(Builder& builder, ValueId x, ValueId scale, const Attributes& attributes) const {
    const ValueId one = builder.constant(scalar(DType::float32, 1));
    const ValueId sums = builder.add(
        "Conv",
        {builder.add("lamina.Dequantize", {x, one, single(builder, parts().a_zero)}),
         builder.add("lamina.Dequantize",
                     {builder.input(parts().b), one, by_channel(builder, parts().b_zero, filter_.size())}),
         with_dtype(builder, builder.input(parts().offset), DType::float32)},
        attributes);
    if (scale == kNoValue) return with_dtype(builder, sums, DType::int32);
    return builder.add("lamina.Requantize", {sums, scale, single(builder, parts().y_zero)});
  }

  bool channels_last_ = false;
  Shape filter_;
};

}  // namespace

void register_products(Registry& registry) {
  using Kind = MatrixProduct::Kind;
  const Parts integers{.a_zero = 2, .b_zero = 3};
  const Parts linear{0, 1, 2, 3, 4, 5, 6, 7, 8};
  registry.add<MatrixProduct>("MatMulInteger", {2, 4}, integers, Kind::matmul);
  registry.add<MatrixProduct>("QLinearMatMul", {8, 8}, linear, Kind::matmul);
  registry.add<MatrixProduct>("com.microsoft.MatMulIntegerToFloat", {4, 7},
                              Parts{.a_scale = 2, .a_zero = 4, .b_scale = 3, .b_zero = 5, .bias = 6},
                              Kind::matmul);
  registry.add<MatrixProduct>("com.microsoft.DynamicQuantizeMatMul", {3, 5},
                              Parts{.b_scale = 2, .b_zero = 3, .bias = 4}, Kind::dynamic);
  registry.add<MatrixProduct>("com.microsoft.QGemm", {6, 9}, Parts{0, 1, 2, 3, 4, 5, 7, 8, 6}, Kind::gemm);
  registry.add<Convolution>("ConvInteger", {2, 4}, integers);
  registry.add<Convolution>("QLinearConv", {8, 9}, linear);
  registry.add<Convolution>("com.microsoft.QLinearConv", {8, 9}, linear);
}

}  // namespace lamina::ops::quantized
