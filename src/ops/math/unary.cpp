// Elementwise operators of one tensor.

#include <limits>

#include "kernels/math/casts.h"
#include "kernels/math/convert.h"
#include "kernels/math/map_elements.h"
#include "ops/builder.h"
#include "ops/layout/rules.h"
#include "ops/math/checks.h"
#include "ops/math/elementwise.h"
#include "ops/math/families.h"
#include "ops/math/values.h"

namespace lamina::ops {
namespace {

using kernels::Activation;
using kernels::Binary;
using kernels::Unary;

Expr always_rises(size_t /*index*/, std::span<const Element> /*operands*/) { return 1; }

class Function : public Elementwise {
 public:
  Function(Unary op, Domain domain) : op_(op), domain_(domain) {}

  void infer(Inference& node) override {
    const DType dtype = check_domain(node.dtype(0), domain_);
    const bool is_activation = op_ == Unary::relu && is_float(dtype);
    define(node, gives_bool(op_) ? DType::boolean : dtype,
           is_activation ? kernels::activation_kernel({Activation::Kind::relu}, dtype)
                         : unary_kernel(op_, dtype),
           1);
  }

  void infer_values(Inference& node) const override {
    const auto rule = [&](std::span<const Element> x) { return unary_value(node, op_, node.dtype(0), x[0]); };
    broadcast_values(node, 1, rule);
    if (op_ == Unary::neg)
      map_extremes(node, 1, rule, [](size_t, std::span<const Element>) { return Expr(0); });
  }

 private:
  Unary op_;
  Domain domain_;
};

class IsInf : public Elementwise {
 public:
  void infer(Inference& node) override {
    const bool negative = node.attributes().get_flag("detect_negative", true);
    const bool positive = node.attributes().get_flag("detect_positive", true);
    const Unary op = positive ? (negative ? Unary::is_inf : Unary::is_positive_inf)
                              : (negative ? Unary::is_negative_inf : Unary::never);
    define(node, DType::boolean, unary_kernel(op, check_domain(node.dtype(0), Domain::floats)), 1);
  }
};

struct ActivationEntry {
  std::string_view name;
  // The attributes that hold the parameters.
  std::string_view alpha = "alpha";
  std::string_view beta = "beta";
  Domain domain = Domain::floats;
};

class Activate : public Elementwise {
 public:
  explicit Activate(const ActivationEntry& entry) : entry_(entry) {}

  void infer(Inference& node) override {
    const Attributes& attributes = node.attributes();
    const auto parameter = [&](std::string_view name) {
      return attributes.has(name) ? std::optional(attributes.get_float(name, 0)) : std::nullopt;
    };
    define_activation(
        node, kernels::activation_named(entry_.name, parameter(entry_.alpha), parameter(entry_.beta)));
  }

 protected:
  void define_activation(Inference& node, const Activation& activation) {
    const DType dtype = check_domain(node.dtype(0), entry_.domain);
    define(node, dtype, activation_kernel(activation, dtype), 1);
  }

 private:
  ActivationEntry entry_;
};

class Gelu : public Activate {
 public:
  Gelu() : Activate({"Gelu"}) {}

  void infer(Inference& node) override {
    const std::string approximate = node.attributes().get_string("approximate", "none");
    if (approximate != "none" && approximate != "tanh") {
      fail<ModelError>("approximate is '{}', but must be 'none' or 'tanh'", approximate);
    }
    define_activation(node, {approximate == "tanh" ? Activation::Kind::gelu_tanh : Activation::Kind::gelu});
  }
};

/// With constant bounds on float32 this is an activation. Otherwise it is Max, then Min.
class Clip : public Elementwise {
 public:
  void infer(Inference& node) override {
    const DType dtype = check_domain(node.common_dtype(0, 3), Domain::numbers);
    is_activation_ = kernels::computed_as(dtype) == DType::float32;
    for (const size_t index : {kLow, kHigh}) {
      if (!node.has_input(index)) continue;
      node.require(sym::equal(sym::product(node.shape(index)), 1), "a bound must be one number");
      is_activation_ &= static_cast<bool>(node.input(index).constant);
    }
    if (!is_activation_) return define(node, dtype, kernels::cast_kernel(dtype, dtype), 1);
    const auto bound = [&](size_t index, float fallback) {
      return node.has_input(index) ? static_cast<float>(to_doubles(node.constant(index)).at(0)) : fallback;
    };
    constexpr float kInfinity = std::numeric_limits<float>::infinity();
    const Activation clip{Activation::Kind::clip, bound(kLow, -kInfinity), bound(kHigh, kInfinity)};
    define(node, dtype, activation_kernel(clip, dtype), 1);
  }

  void infer_values(Inference& node) const override {
    std::array<MaybeElement, 3> bounds;
    for (const size_t index : {kLow, kHigh}) {
      if (!node.has_input(index)) continue;
      const std::optional<Elements> elements = elements_of(node.input(index));
      if (!elements) return;
      bounds[index] = elements->at(0);
    }
    const auto rule = [&](std::span<const Element> operands) {
      MaybeElement x = operands[0];
      for (const size_t index : {kLow, kHigh}) {
        if (x && bounds[index]) x = binary_value(node, limit(index), node.dtype(0), *x, *bounds[index]);
      }
      return x;
    };
    broadcast_values(node, 1, rule);
    map_extremes(node, 1, rule, &always_rises);
  }

  const kernels::RowKernel* row_kernel() const override { return is_activation_ ? &kernel() : nullptr; }

  void map_axes(const Operands& operands, AxisMap& map) const override { map.broadcast(operands, 0); }

  void run(const Call& call) const override {
    if (!call.has_input(kLow) && !call.has_input(kHigh)) return Elementwise::run(call);
    View x = call.inputs[0];
    for (const size_t index : {kLow, kHigh}) {
      if (!call.has_input(index)) continue;
      const View bound{call.inputs[index].origin, x.dtype, {}, {}};
      map_elements(binary_kernel(limit(index), x.dtype), {x, bound}, call.outputs[0], call.box);
      x = call.outputs[0];
    }
  }

 private:
  static constexpr size_t kLow = 1;
  static constexpr size_t kHigh = 2;
  static Binary limit(size_t index) { return index == kLow ? Binary::max : Binary::min; }

  bool is_activation_ = false;
};

/// Also CastLike, whose second input only lends its dtype.
class Cast : public Elementwise {
 public:
  void infer(Inference& node) override {
    DType to = DType::undefined;
    if (node.has_input(1)) {
      node.consume(1);
      to = node.dtype(1);
    } else {
      const int64_t code = node.attributes().get_int("to");
      to = dtype_from_code(code).value_or(DType::undefined);
      if (to == DType::undefined)
        fail<UnsupportedError>("Lamina has no element type with ONNX's number {}", code);
    }
    node.output(0).dtype = to;
    const DType from = node.dtype(0);
    is_narrow_ = from != to && (is_narrow(from) || is_narrow(to));
    const Narrowing how{
        node.attributes().get_flag("saturate", true),
        layout::choice<Narrowing::Power>(node.attributes(), "round_mode", {"up", "down", "nearest"})};
    define(node, to, is_narrow_ ? kernels::narrow_cast_kernel(from, to, how) : kernels::cast_kernel(from, to),
           1);
  }

  void infer_values(Inference& node) const override {
    if (is_narrow_) return;
    const auto rule = [&](std::span<const Element> x) {
      return cast_value(node, node.dtype(0), kernel().output, x[0]);
    };
    broadcast_values(node, 1, rule);
    map_extremes(node, 1, rule, &always_rises);
  }

  bool lower(Builder& builder) const override {
    if (kernel().inputs[0] != kernel().output) return false;
    builder.replace_output(0, builder.input(0));
    return true;
  }

 private:
  bool is_narrow_ = false;
};

struct FunctionEntry {
  std::string_view name;
  Unary op;
  Domain domain = Domain::floats;
};

constexpr FunctionEntry kFunctions[] = {
    {"Abs", Unary::abs, Domain::numbers},
    {"Acos", Unary::acos},
    {"Acosh", Unary::acosh},
    {"Asin", Unary::asin},
    {"Asinh", Unary::asinh},
    {"Atan", Unary::atan},
    {"Atanh", Unary::atanh},
    {"BitwiseNot", Unary::bitwise_not, Domain::integers},
    {"Ceil", Unary::ceil},
    {"Cos", Unary::cos},
    {"Cosh", Unary::cosh},
    {"Erf", Unary::erf, Domain::numbers},
    {"Exp", Unary::exp},
    {"Floor", Unary::floor},
    {"IsNaN", Unary::is_nan},
    {"Log", Unary::log},
    {"Neg", Unary::neg, Domain::numbers},
    {"Not", Unary::logical_not, Domain::booleans},
    {"Reciprocal", Unary::reciprocal},
    {"Relu", Unary::relu, Domain::numbers},
    {"Round", Unary::round},
    {"Sign", Unary::sign, Domain::numbers},
    {"Sin", Unary::sin},
    {"Sinh", Unary::sinh},
    {"Sqrt", Unary::sqrt},
    {"Tan", Unary::tan},
    {"lamina.Erfc", Unary::erfc},
    {"lamina.Expm1", Unary::expm1},
    {"lamina.Lgamma", Unary::lgamma},
    {"lamina.Log1p", Unary::log1p},
};

constexpr ActivationEntry kActivations[] = {
    {"Celu"},
    {"Elu"},
    {"HardSigmoid"},
    {"HardSwish"},
    {"LeakyRelu"},
    {"Mish"},
    {"Selu", "alpha", "gamma"},
    {"Shrink", "lambd", "bias", Domain::numbers},
    {"Sigmoid"},
    {"Softplus"},
    {"Softsign"},
    {"Swish"},
    {"Tanh"},
    {"ThresholdedRelu"},
};

}  // namespace

void register_unary(Registry& registry) {
  for (const FunctionEntry& entry : kFunctions)
    registry.add<Function>(entry.name, {1, 1}, entry.op, entry.domain);
  for (const ActivationEntry& entry : kActivations) registry.add<Activate>(entry.name, {1, 1}, entry);
  registry.add<Gelu>("Gelu", {1, 1});
  registry.add<IsInf>("IsInf", {1, 1});
  registry.add<Clip>("Clip", {1, 3});
  registry.add<Cast>("Cast", {1, 1});
  registry.add<Cast>("CastLike", {2, 2});
}

}  // namespace lamina::ops
