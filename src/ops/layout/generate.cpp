// Operators that make a tensor out of sizes.
#include <cmath>

#include "ops/layout/families.h"
#include "ops/layout/rules.h"

namespace lamina::ops::layout {
namespace {

/// An int64 tensor that is made of the first input's dims.
class Measuring : public Operator {
 public:
  void infer_values(Inference& node) const override {
    Elements elements;
    for (const Expr value : values_) elements.push_back({value});
    node.set_elements(0, std::move(elements));
  }

 protected:
  Shape values_;
};

class ShapeOf final : public Measuring {
 public:
  void infer(Inference& node) override {
    node.consume(0);
    node.output(0).dtype = DType::int64;
    if (!node.input(0).shape) node.set_unknown_dims(0, DType::int64, 1);
    const Shape& dims = node.shape(0);
    const int64_t rank = node.rank(0);
    const auto position = [&](int64_t axis) {
      return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
    };
    const int64_t start = position(node.attributes().get_int("start", 0));
    const int64_t end = std::max(start, position(node.attributes().get_int("end", rank)));
    values_.assign(dims.begin() + start, dims.begin() + end);
    node.set_output(0, DType::int64, Shape(1, Expr(end - start)));
  }

  bool lower(Builder& builder) const override {
    builder.replace_output(0, builder.ints(values_));
    return true;
  }
};

class Size final : public Measuring {
 public:
  void infer(Inference& node) override {
    node.consume(0);
    node.set_output(0, DType::int64, {});
    values_.push_back(sym::product(node.shape(0)));
  }

  bool lower(Builder& builder) const override {
    builder.replace_output(0, builder.reshape(builder.ints(values_), {}));
    return true;
  }
};

class ConstantOfShape final : public Operator {
 public:
  void infer(Inference& node) override {
    const Tensor value =
        node.attributes().has("value") ? node.attributes().get_tensor("value") : scalar(DType::float32, 0);
    if (value.size() != 1)
      fail<ModelError>("'value' must have one element, not shape {}", list_text(value.shape()));
    value_ = Tensor::borrow(value.dtype(), {}, value.data(), {}, value.owner());
    node.output(0).dtype = value.dtype();
    shape_ = list_input(node, 0, "shape");
    for (const Expr dim : shape_) node.require(less_equal(0, dim), "a dim must not be negative");
    node.set_output(0, value.dtype(), shape_);
  }

  void infer_values(Inference& node) const override {
    const Type value = Type::of(value_);
    const std::optional<Elements> element = elements_of(value);
    if (element && node.can_track(0)) {
      node.set_elements(0, Elements(checked_product(*static_dims(shape_)), element->front()));
    } else {
      node.output(0).extremes = extremes_of(value);
    }
  }

  bool lower(Builder& builder) const override {
    builder.replace_output(0, builder.add("Expand", {builder.constant(value_), builder.ints(shape_)}));
    return true;
  }

 private:
  Tensor value_;
  Shape shape_;
};

/// Unless it has `floats_`, the params are the start and the delta, each as numerator and denominator.
class Range final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    const DType dtype = node.common_dtype(0, 3);
    if (dtype == DType::boolean) fail<ModelError>("the inputs must be numbers, not bool");
    for (size_t index = 0; index < 3; ++index) require_one_element(node, index, kNames[index]);
    const std::optional<Expr> exact = exact_length(node);
    length_ = exact ? *exact : float_length(node);
    node.set_output(0, dtype, Shape(1, length_));
  }

  void infer_values(Inference& node) const override {
    if (!is_integer(node.dtype(0))) return;
    const Expr start = start_.numerator;
    const Expr delta = delta_.numerator;
    if (node.can_track(0)) {
      Elements elements;
      for (int64_t i = 0; i < length_.value(); ++i) elements.push_back({start + delta * i});
      node.set_elements(0, std::move(elements));
    } else {
      const Expr last = start + (length_ - 1) * delta;
      const Expr rises = less(0, delta);
      node.output(0).extremes = Extremes{select(rises, start, last), select(rises, last, start)};
    }
  }

  void map_axes(const Operands& /*operands*/, AxisMap& /*map*/) const override {}

  void run(const Call& call) const override {
    const View& output = call.outputs[0];
    const auto ratio = [&](size_t i) {
      return static_cast<double>(call.params[i]) / static_cast<double>(call.params[i + 1]);
    };
    const double start = floats_ ? floats_->start : ratio(0);
    const double delta = floats_ ? floats_->delta : ratio(2);
    visit_dtype(output.dtype, [&]<class T>(T) {
      for (int64_t i = call.box[0].begin; i < call.box[0].end; ++i) {
        T& element = output.data<T>()[i * output.strides[0]];
        if constexpr (std::is_integral_v<T>) {
          element = static_cast<T>(call.params[0] + i * call.params[2]);
        } else {
          using Wide = std::conditional_t<kIsHalf<T>, float, T>;
          element = T(static_cast<Wide>(start + static_cast<double>(i) * delta));
        }
      }
    });
  }

 private:
  static constexpr std::array<std::string_view, 3> kNames{"start", "limit", "delta"};

  /// The three inputs as exact ratios, if they are.
  static std::optional<Elements> exact_inputs(Inference& node) {
    Elements inputs;
    for (size_t index = 0; index < 3; ++index) {
      if (is_integer(node.dtype(index))) {
        inputs.push_back({node.ints(index).at(0)});
        continue;
      }
      const std::optional<Elements> known = elements_of(node.input(index));
      if (!known || known->front().roundings != 0) return {};
      inputs.push_back(known->front());
    }
    return inputs;
  }

  static bool all_constant(const Inference& node) {
    return node.input(0).constant && node.input(1).constant && node.input(2).constant;
  }

  std::optional<Expr> exact_length(Inference& node) {
    const bool floats = is_float(node.dtype(0));
    if (floats && all_constant(node)) return {};
    const std::optional<Elements> inputs = exact_inputs(node);
    if (!inputs) return {};
    start_ = (*inputs)[0];
    delta_ = (*inputs)[2];
    const Element& limit = (*inputs)[1];
    const Expr span = limit.numerator * start_.denominator - start_.numerator * limit.denominator;
    if (floats && start_.numerator != 0 &&
        !node.assume(less_equal(max(span, -span), 1 << 24), "the span of a Range is exact as a float")) {
      return {};
    }
    node.require(not_equal(delta_.numerator, 0), "'delta' must not be 0");
    for (size_t index = 0; index < 3; ++index) node.consume(index);
    for (const Expr param : {start_.numerator, start_.denominator, delta_.numerator, delta_.denominator}) {
      node.add_param(param);
    }
    // The lowest integer is read from data as its neighbour. These overflow then, so the call is refused.
    for (const Expr end : {start_.numerator, limit.numerator}) {
      if (!node.surroundings().is_from_input_sizes(end)) node.add_param(end - 1);
    }
    const Expr step = delta_.numerator * start_.denominator * limit.denominator;
    return max(ceil_div(span * delta_.denominator, step), 0);
  }

  /// Rounds as ONNX Runtime does: the span in the inputs' precision, the quotient in double.
  Expr float_length(Inference& node) {
    if (!all_constant(node)) node.set_unknown_dims(0, node.dtype(0), 1);
    const double start = to_doubles(node.constant(0))[0];
    const double limit = to_doubles(node.constant(1))[0];
    const double delta = to_doubles(node.constant(2))[0];
    const double span = node.dtype(0) == DType::float64 ? limit - start : static_cast<float>(limit - start);
    const double length = std::ceil(span / delta);
    if (delta == 0 || !(length < 0x1p62)) {
      fail<ModelError>("the range from {} to {} in steps of {} has no end", start, limit, delta);
    }
    floats_ = Floats{start, delta};
    return static_cast<int64_t>(std::max(length, 0.0));
  }

  struct Floats {
    double start;
    double delta;
  };
  std::optional<Floats> floats_;
  Element start_;
  Element delta_;
  Expr length_;
};

}  // namespace
}  // namespace lamina::ops::layout

void lamina::ops::register_generate(Registry& registry) {
  registry.add<layout::ShapeOf>("Shape", {1, 1});
  registry.add<layout::Size>("Size", {1, 1});
  registry.add<layout::ConstantOfShape>("ConstantOfShape", {1, 1});
  registry.add<layout::Range>("Range", {3, 3});
}
