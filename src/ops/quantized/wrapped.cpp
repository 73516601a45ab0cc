// ONNX Runtime's quantised forms of float operators: they dequantise, run the operator, and quantise.

#include "ops/layout/rules.h"
#include "ops/quantized/families.h"
#include "ops/quantized/rules.h"

namespace lamina::ops::quantized {
namespace {

/// The inputs are triples of a tensor, its scale and its zero point, and the output's scale and zero point.
class Wrapped final : public Operator {
 public:
  explicit Wrapped(const char* op) : op_(op) {}

  void infer(Inference& node) override {
    // Concat has the output's pair first, and Where its condition.
    first_ = op_ == "Concat" ? 2 : op_ == "Where" ? 1 : 0;
    end_ = op_ == "Concat" ? node.input_count()
                           : first_ + (op_ == "Add" || op_ == "Mul" || op_ == "Where" ? 6 : 3);
    y_scale_ = op_ == "Concat" ? 0 : end_;
    if ((end_ - first_) % 3 != 0) fail<ModelError>("each input needs a scale and a zero point");
    dtype_ = node.has_input(y_scale_ + 1) ? node.dtype(y_scale_ + 1) : node.dtype(first_);
    node.output(0).dtype = dtype_;
    check_dtype(node, y_scale_ + 1, "the output's zero point", {DType::int8, DType::uint8});
    check_pair(node, y_scale_);

    attributes_ = node.attributes();
    channels_last_ = attributes_.get_flag("channels_last");
    if (op_ == "Softmax" && attributes_.get_int("opset", 13) < 13) {
      attributes_.set("flatten", int64_t{1});
      attributes_.set("axis", attributes_.get_int("axis", -1));
    }
    std::vector<Type> types;
    if (op_ == "Where") types.push_back(Type::tensor(node.dtype(0), node.shape(0)));
    for (size_t input = first_; input < end_; input += 3) {
      check_bytes(node, input, input + 2, "an input");
      check_pair(node, input + 1);
      const Shape& shape = node.shape(input);
      types.push_back(Type::tensor(
          DType::float32, channels_last_ ? permuted(shape, channel_order(shape.size(), false)) : shape));
    }
    std::vector<const Type*> inputs(types.size());
    std::transform(types.begin(), types.end(), inputs.begin(), [](const Type& type) { return &type; });
    const Shape shape = *infer_as(node, op_, inputs, attributes_).outputs[0].shape;
    node.set_output(0, dtype_, channels_last_ ? permuted(shape, channel_order(shape.size(), true)) : shape);
  }

  bool lower(Builder& builder) const override {
    const auto with_pair = [&](ValueId value, size_t scale) {
      return ValueIds{value, with_shape(builder, builder.input(scale), {}),
                      with_shape(builder, builder.input(scale + 1), {})};
    };
    const auto reordered = [&](ValueId value, bool to_last) {
      if (!channels_last_) return value;
      return layout::transpose(builder, value, channel_order(builder.type(value).shape->size(), to_last));
    };
    ValueIds inputs;
    if (op_ == "Where") inputs.push_back(builder.input(0));
    for (size_t input = first_; input < end_; input += 3)
      inputs.push_back(
          builder.add("DequantizeLinear", with_pair(reordered(builder.input(input), false), input + 1)));
    const ValueId y =
        builder.add("QuantizeLinear", with_pair(builder.add(op_, inputs, attributes_), y_scale_),
                    {{"output_dtype", static_cast<int64_t>(dtype_)}});
    builder.replace_output(0, reordered(y, true));
    return true;
  }

 private:
  static void check_pair(Inference& node, size_t scale) {
    if (node.dtype(scale) != DType::float32)
      fail<ModelError>("a scale must be float32, not {}", name_of(node.dtype(scale)));
    require_single(node, scale, "scale");
    require_single(node, scale + 1, "zero_point");
  }

  std::string op_;
  size_t first_ = 0;
  size_t end_ = 0;
  size_t y_scale_ = 0;
  DType dtype_ = DType::undefined;
  bool channels_last_ = false;
  Attributes attributes_;
};

}  // namespace

void register_wrapped(Registry& registry) {
  const auto add = [&](const char* op, Arity arity) {
    registry.add<Wrapped>(text("com.microsoft.QLinear{}", op), arity, op);
  };
  // A zero point may be left out even in the middle, so few inputs are sure to be present.
  for (const char* op : {"Add", "Mul"}) add(op, {2, 8});
  for (const char* op : {"Sigmoid", "LeakyRelu", "Softmax", "AveragePool", "GlobalAveragePool"})
    add(op, {2, 5});
  add("Concat", {5, Arity::kMany});
  add("Where", {9, 9});
}

}  // namespace lamina::ops::quantized
