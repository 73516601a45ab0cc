// ONNX Runtime's fusions of activations and products. They are taken apart, and Lamina's own passes fuse them
// again with whatever stands around them.

#include <numeric>

#include "kernels/math/convert.h"
#include "ops/transformer/checks.h"
#include "ops/transformer/families.h"
#include "ops/transformer/steps.h"

namespace lamina::ops::transformer {
namespace {

/// An elementwise operator, or none.
struct Activation {
  std::string op;
  Attributes attributes;

  ValueId apply(const Steps& steps, ValueId x) const {
    return op.empty() ? x : steps(op.c_str(), {x}, attributes);
  }
};

/// The shape of the input, after checking the optional bias along its last axis.
Shape biased_shape(Inference& node) {
  const Shape& shape = node.shape(0);
  if (node.has_input(1) && shape.empty()) fail<ModelError>("an input with a bias needs at least one axis");
  if (node.has_input(1)) require_shape(node, 1, {shape.back()}, "the bias must be as long as the last axis");
  return shape;
}

/// activation(x + bias) + skip, where each of the three may be missing.
class BiasedActivation final : public Operator {
 public:
  explicit BiasedActivation(Activation activation) : activation_(std::move(activation)) {}

  void infer(Inference& node) override {
    const DType dtype = float_dtype(node, {0, 1, 2});
    const Shape shape = biased_shape(node);
    require_shape(node, 2, shape, "the skip must have the shape of the input");
    if (activation_.attributes.has("alpha") && node.attributes().has("alpha"))
      activation_.attributes.set("alpha", node.attributes().get_float("alpha", 0));
    node.set_output(0, dtype, shape);
  }

  bool lower(Builder& builder) const override {
    const Steps steps(builder);
    const ValueId y = activation_.apply(steps, steps.plus(steps.real_input(0), steps.real_input(1)));
    steps.set_output(0, steps.plus(y, steps.real_input(2)));
    return true;
  }

 private:
  Activation activation_;
};

class BiasSplitGelu final : public Operator {
 public:
  void infer(Inference& node) override {
    const DType dtype = float_dtype(node, {0, 1});
    Shape shape = biased_shape(node);
    node.require(equal(mod(shape.back(), 2), 0), "the last axis must split into halves");
    shape.back() = floor_div(shape.back(), 2);
    node.set_output(0, dtype, shape);
  }

  bool lower(Builder& builder) const override {
    const Steps steps(builder);
    const ValueId x = steps.plus(steps.real_input(0), steps.real_input(1));
    const Shape shape = steps.shape(builder.node().outputs[0]);
    const auto half = [&](Expr start) {
      return steps.narrow(x, static_cast<int>(shape.size()) - 1, start, shape.back());
    };
    steps.set_output(0, steps("Mul", {half(0), steps("Gelu", {half(shape.back())})}));
    return true;
  }
};

/// A standard product, with steps before or after it.
class FusedProduct : public Operator {
 protected:
  explicit FusedProduct(const char* op) : op_(op) {}

  /// Applies the product's own shape rule to operands of these shapes, and sets the output.
  void infer_product(Inference& node, const std::vector<Shape>& shapes) {
    const DType dtype = float_dtype(node, {0, 1, 2, 3});
    for (const auto& [name, value] : node.attributes().entries()) {
      if (!name.starts_with("activation")) attributes_.set(name, value);
    }
    std::vector<Type> types;
    SmallVector<const Type*> inputs;
    types.reserve(shapes.size());
    for (const Shape& shape : shapes)
      inputs.push_back(&types.emplace_back(Type::tensor(kernels::computed_as(dtype), shape)));
    const Node product{
        .op = op_, .inputs = ValueIds(shapes.size(), 0), .outputs = {0}, .attributes = attributes_};
    const Inference::Result result =
        Inference(product, inputs, node.surroundings()).apply(*registry().find(op_)->make());
    if (result.blocked) throw Blocked(*result.blocked);
    node.runs_only_if(result.unsupported.empty(), result.unsupported);
    node.set_output(0, dtype, *result.outputs[0].shape);
  }

  /// The same, for the node's two factors and its bias.
  void infer_product(Inference& node) {
    std::vector<Shape> shapes{node.shape(0), node.shape(1)};
    if (node.has_input(2)) shapes.push_back(node.shape(2));
    infer_product(node, shapes);
  }

  ValueId product(const Steps& steps) const {
    return steps(op_, {steps.real_input(0), steps.real_input(1), steps.real_input(2)}, attributes_);
  }

  /// The attribute `activation`, which is empty or one of `known`.
  static std::string activation_name(Inference& node, std::initializer_list<std::string_view> known) {
    std::string name = node.attributes().get_string("activation", "");
    node.runs_only_if(name.empty() || std::find(known.begin(), known.end(), name) != known.end(),
                      text("the activation '{}'", name));
    return name;
  }

 private:
  const char* op_;
  Attributes attributes_;
};

class FusedMatMul final : public FusedProduct {
 public:
  FusedMatMul() : FusedProduct("MatMul") {}

  void infer(Inference& node) override {
    std::vector<Shape> shapes(2);
    for (const size_t input : {0, 1}) {
      const Shape& shape = node.shape(input);
      std::vector<int64_t>& order = orders_[input];
      order.resize(shape.size());
      std::iota(order.begin(), order.end(), 0);
      if (node.attributes().get_flag(input == 0 ? "transBatchA" : "transBatchB")) {
        if (shape.size() < 3)
          fail<ModelError>("transBatch needs at least 3 axes, but a shape is {}", shape_text(shape));
        std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
      }
      if (node.attributes().get_flag(input == 0 ? "transA" : "transB") && shape.size() >= 2)
        std::swap(order[shape.size() - 2], order.back());
      for (const int64_t axis : order) shapes[input].push_back(shape[axis]);
    }
    infer_product(node, shapes);
  }

  bool lower(Builder& builder) const override {
    const Steps steps(builder);
    const auto factor = [&](size_t input) {
      return steps.transpose(steps.real_input(input), orders_[input]);
    };
    const ValueId y = steps("MatMul", {factor(0), factor(1)});
    const float alpha = builder.node().attributes.get_float("alpha", 1);
    steps.set_output(0, alpha == 1 ? y : steps("Mul", {y, steps.number(alpha)}));
    return true;
  }

 private:
  std::array<std::vector<int64_t>, 2> orders_;
};

class FusedGemm final : public FusedProduct {
 public:
  FusedGemm() : FusedProduct("Gemm") {}

  void infer(Inference& node) override {
    activation_.op = activation_name(node, {"Elu", "HardSigmoid", "LeakyRelu", "Relu", "Selu", "Sigmoid",
                                            "Softplus", "Softsign", "Tanh", "ThresholdedRelu"});
    for (const char* name : {"alpha", "beta", "gamma"}) {
      const std::string given = text("activation_{}", name);
      if (node.attributes().has(given))
        activation_.attributes.set(name, node.attributes().get_float(given, 0));
    }
    infer_product(node);
  }

  bool lower(Builder& builder) const override {
    const Steps steps(builder);
    steps.set_output(0, activation_.apply(steps, product(steps)));
    return true;
  }

 private:
  Activation activation_;
};

/// activation(Conv(x, w, b) + z)
class FusedConv final : public FusedProduct {
 public:
  FusedConv() : FusedProduct("Conv") {}

  void infer(Inference& node) override {
    const std::string& op = activation_.op =
        activation_name(node, {"Clip", "HardSigmoid", "HardSwish", "LeakyRelu", "Relu", "Sigmoid", "Tanh"});
    parameters_ = node.attributes().get_floats("activation_params");
    const size_t count = op == "LeakyRelu" ? 1 : op == "Clip" || op == "HardSigmoid" ? 2 : 0;
    if (count > 0 && parameters_.size() != count)
      fail<ModelError>("{} takes {} activation_params, but there are {}", op, count, parameters_.size());
    for (size_t index = 0; index < count; ++index)
      activation_.attributes.set(index == 0 ? "alpha" : "beta", parameters_[index]);
    infer_product(node);
    require_shape(node, 3, *node.output(0).shape, "Z must have the shape of the output");
  }

  bool lower(Builder& builder) const override {
    const Steps steps(builder);
    const ValueId y = steps.plus(product(steps), steps.real_input(3));
    steps.set_output(0, activation_.op == "Clip"
                            ? steps("Clip", {y, steps.number(parameters_[0]), steps.number(parameters_[1])})
                            : activation_.apply(steps, y));
    return true;
  }

 private:
  Activation activation_;
  std::vector<float> parameters_;
};

}  // namespace

void register_fused(Registry& registry) {
  registry.add<BiasedActivation>("com.microsoft.Gelu", {1, 1}, Activation{"Gelu"});
  registry.add<BiasedActivation>("com.microsoft.BiasGelu", {2, 2}, Activation{"Gelu"});
  registry.add<BiasedActivation>("com.microsoft.FastGelu", {1, 2},
                                 Activation{"Gelu", {{"approximate", std::string("tanh")}}});
  registry.add<BiasedActivation>("com.microsoft.QuickGelu", {1, 1}, Activation{"Swish", {{"alpha", 1.702F}}});
  registry.add<BiasedActivation>("com.microsoft.BiasAdd", {3, 3}, Activation{});
  registry.add<BiasSplitGelu>("com.microsoft.BiasSplitGelu", {2, 2});
  registry.add<FusedMatMul>("com.microsoft.FusedMatMul", {2, 2});
  registry.add<FusedGemm>("com.microsoft.FusedGemm", {2, 3});
  registry.add<FusedConv>("com.microsoft.FusedConv", {2, 4});
}

}  // namespace lamina::ops::transformer
