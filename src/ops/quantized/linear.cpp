// QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear.

#include "kernels/quantized/linear.h"

#include <cmath>

#include "ops/layout/rules.h"
#include "ops/quantized/families.h"
#include "ops/quantized/rules.h"

namespace lamina::ops::quantized {
namespace {

/// The dtype that an attribute names, unless it is absent or 0.
std::optional<DType> dtype_attribute(const Inference& node, std::string_view name) {
  const int64_t code = node.attributes().get_int(name, 0);
  if (code == 0) return std::nullopt;
  const std::optional<DType> dtype = dtype_from_code(code);
  if (!dtype) fail<ModelError>("'{}' is {}, which is no type that Lamina knows", name, code);
  return dtype;
}

bool is_quantized(DType dtype) {
  return (is_integer(dtype) && size_of(dtype) <= 2) || (is_narrow(dtype) && dtype != DType::float8_e8m0fnu);
}

/// The inputs are a tensor, its scale and its zero point.
class Linear : public KernelOperator {
 public:
  /// With `broadcasts`, the scale and the zero point line up with the tensor as in NumPy.
  explicit Linear(bool broadcasts) : broadcasts_(broadcasts) {}

  void map_axes(const Operands& operands, AxisMap& map) const override {
    layout::map_same_axes(map, 0);
    for (const size_t input : {1, 2}) {
      for (int own = 0; operands.has_input(input) && own < operands.inputs[input].rank(); ++own) {
        if (operands.inputs[input].shape[own] == 1) continue;
        const int axis = axis_of(operands, input, own);
        map.input(input)[own] =
            block_ > 1 && axis == axis_ ? AxisUse::window(axis, 1, 0, 0, block_) : AxisUse::same(axis);
      }
    }
  }

  Layout layout(const Operands& /*operands*/) const override { return {.follows_input = true}; }

  Work work(const Operands& /*operands*/, BoxSpan box) const override {
    const auto count = static_cast<double>(volume(box));
    return {.flops = 2 * count, .cycles = count * (kernels::is_byte_integer(quantized_) ? 0.5 : 4)};
  }

 protected:
  void define(Inference& node, DType result, DType quantized) {
    quantized_ = quantized;
    node.output(0).dtype = result;
    check_dtype(node, 2, "the zero point", {quantized});
    if (node.dtype(1) != DType::float8_e8m0fnu && node.dtype(1) != DType::int32)
      check_dtype(node, 1, "the scale", {DType::float32, DType::float16, DType::bfloat16});
    node.runs_only_if(node.dtype(1) != DType::int32, "an int32 scale");
    node.set_output(0, result, node.shape(0));
    block_ = broadcasts_ ? 0 : node.attributes().get_int("block_size", 0);
    if (block_ < 0) fail<ModelError>("'block_size' must not be negative, but it is {}", block_);
    check_granularity(node, 1, "the scale");
    if (node.has_input(2)) check_granularity(node, 2, "the zero point");
  }

  kernels::LinearMap bind(const Call& call) const {
    const auto steps = [&](size_t input) {
      Dims result(call.box.size(), 0);
      for (int own = 0; call.has_input(input) && own < call.inputs[input].rank(); ++own) {
        if (call.inputs[input].shape[own] != 1)
          result[axis_of(call, input, own)] = call.inputs[input].strides[own];
      }
      return result;
    };
    return {call.inputs[0], call.outputs[0], call.inputs[1], call.has_input(2) ? call.inputs[2] : View{},
            steps(1),       steps(2),        axis_,          axis_ < 0 ? 1 : std::max<int64_t>(block_, 1)};
  }

  bool broadcasts() const { return broadcasts_; }

 private:
  void check_granularity(Inference& node, size_t input, std::string_view name) {
    const Shape& x = node.shape(0);
    const Shape& shape = node.shape(input);
    if (broadcasts_) return require_fits(node, shape, x, name);
    if (shape.empty() || shape == Shape{1}) return;
    const int64_t named = node.attributes().get_int("axis", 1);
    // The axis does not matter to a vector of one element.
    if (block_ == 0 && shape.size() == 1 && !shape[0].is_constant() && named >= node.rank(0))
      return require_single(node, input, input == 1 ? "scale" : "zero_point");
    axis_ = Inference::axis(named, node.rank(0));
    if (shape.size() != (block_ == 0 ? 1 : x.size())) {
      fail<ModelError>("{} must be a scalar or have {}, but its shape is {}", name,
                       block_ == 0 ? "one axis" : "the rank of the input", shape_text(shape));
    }
    if (block_ == 0) return require_fits(node, shape, {x[axis_]}, name);
    node.runs_only_if(x.size() < kMaxRank, "blocks in a tensor of the highest rank");
    for (int axis = 0; axis < node.rank(0); ++axis) {
      node.require(equal(shape[axis], axis == axis_ ? sym::ceil_div(x[axis], block_) : x[axis]),
                   text("{} needs one element for each block", name));
    }
  }

  /// The axis of the tensor that goes with one of the scale or the zero point.
  int axis_of(const Operands& operands, size_t input, int own) const {
    return broadcasts_ || block_ > 0 ? own + operands.inputs[0].rank() - operands.inputs[input].rank()
                                     : axis_;
  }

  bool broadcasts_;
  DType quantized_ = DType::undefined;
  int axis_ = -1;
  int64_t block_ = 0;
};

/// Also lamina.Requantize, which broadcasts its scale and multiplies by it.
class Quantize final : public Linear {
 public:
  using Linear::Linear;

  void infer(Inference& node) override {
    const DType dtype =
        dtype_attribute(node, "output_dtype").value_or(node.has_input(2) ? node.dtype(2) : DType::uint8);
    if (!is_quantized(dtype))
      fail<ModelError>("the output cannot be {}, which is no quantised type", name_of(dtype));
    define(node, dtype, dtype);
    check_dtype(node, 0, "the input", {DType::float32, DType::float16, DType::bfloat16, DType::int32});
    saturate_ = node.attributes().get_flag("saturate", true);
    precision_ =
        dtype_attribute(node, "precision").value_or(is_half(node.dtype(1)) ? node.dtype(1) : DType::float32);
    node.runs_only_if(precision_ == DType::float32 || is_half(precision_),
                      text("a division in {}", name_of(precision_)));
  }

  void run(const Call& call) const override {
    kernels::LinearMap map = bind(call);
    map.precision = precision_;
    map.multiplies = broadcasts();
    map.saturate = saturate_;
    kernels::quantize(map, call.box);
  }

 private:
  DType precision_ = DType::float32;
  bool saturate_ = true;
};

/// Also lamina.Dequantize, which broadcasts its scale.
class Dequantize final : public Linear {
 public:
  using Linear::Linear;

  void infer(Inference& node) override {
    const DType dtype = dtype_attribute(node, "output_dtype").value_or(node.dtype(1));
    if (dtype != DType::float32 && !is_half(dtype))
      fail<ModelError>("the output must be float32, float16 or bfloat16, not {}", name_of(dtype));
    node.output(0).dtype = dtype;
    if (!is_quantized(node.dtype(0)) && node.dtype(0) != DType::int32)
      fail<ModelError>("the input is {}, which is no quantised type", name_of(node.dtype(0)));
    define(node, dtype, node.dtype(0));
  }

  void run(const Call& call) const override { kernels::dequantize(bind(call), call.box); }
};

/// The scale and the uint8 zero point for the range between two scalars, widened to hold 0.
class ScaleOfRange final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    for (const size_t input : {0, 1}) {
      check_dtype(node, input, "an end of the range", {DType::float32});
      node.shape(input, 0);
    }
    node.set_output(0, DType::float32, {});
    node.set_output(1, DType::uint8, {});
  }

  void run(const Call& call) const override {
    constexpr float kSteps = 255;
    const float low = std::min(*call.inputs[0].data<float>(), 0.0F);
    const float high = std::max(*call.inputs[1].data<float>(), 0.0F);
    // The standard's formula would divide by zero. ONNX Runtime takes 1 too.
    const float scale = low == high ? 1 : (high - low) / kSteps;
    *call.outputs[0].data<float>() = scale;
    const float zero = std::nearbyint(-low / scale);
    if (call.has_output(1))
      *call.outputs[1].data<std::uint8_t>() =
          static_cast<std::uint8_t>(zero > 0 ? std::min(zero, kSteps) : 0);
  }
};

class DynamicQuantize final : public Operator {
 public:
  void infer(Inference& node) override {
    node.output(0).dtype = DType::uint8;
    node.set_output(1, DType::float32, {});
    node.set_output(2, DType::uint8, {});
    check_dtype(node, 0, "the input", {DType::float32});
    node.set_output(0, DType::uint8, node.shape(0));
  }

  bool lower(Builder& builder) const override {
    const ValueId x = builder.input(0);
    const Attributes to_scalar{{"keepdims", int64_t{0}}};
    const ValueIds range{builder.add("ReduceMin", {x}, to_scalar), builder.add("ReduceMax", {x}, to_scalar)};
    const ValueIds found = builder.add_node("lamina.ScaleOfRange", range, {}, 2);
    builder.replace_output(0, builder.add("QuantizeLinear", {x, found[0], found[1]}));
    builder.replace_output(1, found[0]);
    builder.replace_output(2, found[1]);
    return true;
  }
};

}  // namespace

void register_linear(Registry& registry) {
  for (const std::string domain : {"", "com.microsoft."}) {
    registry.add<Quantize>(domain + "QuantizeLinear", {2, 3}, false);
    registry.add<Dequantize>(domain + "DequantizeLinear", {2, 3}, false);
  }
  registry.add<Quantize>("lamina.Requantize", {3, 3}, true);
  registry.add<Dequantize>("lamina.Dequantize", {2, 3}, true);
  registry.add<ScaleOfRange>("lamina.ScaleOfRange", {2, 2, 2});
  registry.add<DynamicQuantize>("DynamicQuantizeLinear", {1, 1, 3});
}

}  // namespace lamina::ops::quantized
