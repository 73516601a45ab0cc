// The random operators, each of which is lowered into noise and what is made of it.
#include <bit>

#include "ops/dtype_attribute.h"
#include "ops/layout/rules.h"
#include "ops/math/checks.h"
#include "ops/random/families.h"
#include "ops/random/identity.h"

namespace lamina::ops {
namespace {

std::optional<int64_t> seed_of(const Attributes& attributes) {
  const Attribute* seed = attributes.find("seed");
  if (seed == nullptr) return std::nullopt;
  // Only Dropout's is an integer.
  if (const auto* whole = std::get_if<int64_t>(seed)) return *whole;
  return std::bit_cast<std::uint32_t>(attributes.get_float("seed", 0));
}

/// By default, uniform from 0 to 1.
ValueId add_noise(Builder& builder, const Shape& shape, Attributes distribution = {}) {
  const std::optional<int64_t> seed = seed_of(builder.node().attributes);
  const int64_t stream = seed.value_or(std::bit_cast<int64_t>(identity_of(builder.node())));
  const ValueId key =
      builder.add("lamina.RandomKey", {}, {{"stream", stream}, {"seeded", int64_t{seed.has_value()}}});
  return builder.add("lamina.Noise", {key, builder.ints(shape)}, std::move(distribution));
}

ValueId cast(Builder& builder, ValueId value, DType dtype) {
  if (builder.type(value).dtype == dtype) return value;
  return builder.add("Cast", {value}, {{"to", static_cast<int64_t>(dtype)}});
}

/// RandomNormal and RandomUniform, and their forms that take the shape of an input.
class Random final : public Operator {
 public:
  explicit Random(bool is_normal) : is_normal_(is_normal) {}

  void infer(Inference& node) override {
    const Attributes& attributes = node.attributes();
    const bool is_like = node.has_input(0);
    dtype_ = dtype_attribute(attributes, "dtype", is_like ? node.dtype(0) : DType::float32);
    if (!is_float(dtype_)) fail<ModelError>("'dtype' must be a float type, not {}", name_of(dtype_));
    node.output(0).dtype = dtype_;
    if (is_like) {
      node.consume(0);
      shape_ = node.shape(0);
    } else {
      if (!attributes.has("shape")) fail<ModelError>("attribute 'shape' is missing");
      for (const int64_t dim : attributes.get_ints("shape")) shape_.push_back(dim);
    }
    node.set_output(0, dtype_, shape_);
  }

  bool lower(Builder& builder) const override {
    Attributes distribution = builder.node().attributes;
    distribution.set("normal", int64_t{is_normal_});
    builder.replace_output(0, cast(builder, add_noise(builder, shape_, std::move(distribution)), dtype_));
    return true;
  }

 private:
  bool is_normal_;
  DType dtype_ = DType::undefined;
  Shape shape_;
};

class Bernoulli final : public Operator {
 public:
  void infer(Inference& node) override {
    dtype_ = dtype_attribute(node.attributes(), "dtype", check_domain(node.dtype(0), Domain::floats));
    node.output(0).dtype = dtype_;
    shape_ = node.shape(0);
    node.set_output(0, dtype_, shape_);
  }

  bool lower(Builder& builder) const override {
    const ValueId chance = cast(builder, builder.input(0), DType::float32);
    const ValueId hit = builder.add("Less", {add_noise(builder, shape_), chance});
    builder.replace_output(0, cast(builder, hit, dtype_));
    return true;
  }

 private:
  DType dtype_ = DType::undefined;
  Shape shape_;
};

class Multinomial final : public Operator {
 public:
  void infer(Inference& node) override {
    check_domain(node.dtype(0), Domain::floats);
    dtype_ = dtype_attribute(node.attributes(), "dtype", DType::int32);
    if (dtype_ != DType::int32 && dtype_ != DType::int64)
      fail<ModelError>("'dtype' must be int32 or int64, not {}", name_of(dtype_));
    const Shape logits = node.shape(0, 2);
    shape_ = {logits[0], node.attributes().get_int("sample_size", 1)};
    node.require(less(0, logits[1]), "there must be a class to draw");
    node.set_output(0, dtype_, shape_);
  }

  bool lower(Builder& builder) const override {
    const ValueId logits = cast(builder, builder.input(0), DType::float32);
    const ValueId classes = builder.add("lamina.Quantiles", {logits, add_noise(builder, shape_)});
    builder.replace_output(0, cast(builder, classes, dtype_));
    return true;
  }

 private:
  DType dtype_ = DType::undefined;
  Shape shape_;
};

class Dropout final : public Operator {
 public:
  void infer(Inference& node) override {
    if (node.has_output(1)) node.output(1).dtype = DType::boolean;
    shape_ = node.shape(0);
    node.set_output(0, node.input(0).dtype, shape_);
    node.set_output(1, DType::boolean, shape_);
    if (node.has_input(2) && number(node, 2, "training_mode") != 0)
      ratio_ = node.has_input(1) ? number(node, 1, "ratio") : 0.5;
    if (!(ratio_ >= 0 && ratio_ < 1))
      fail<ModelError>("'ratio' is {}, but must be at least 0 and below 1", ratio_);
    if (ratio_ == 0) {
      node.output(0) = node.input(0);
    } else {
      check_domain(node.dtype(0), Domain::floats);
    }
  }

  bool lower(Builder& builder) const override {
    const auto constant = [&](DType dtype, double value) { return builder.constant(scalar(dtype, value)); };
    const ValueId data = builder.input(0);
    if (ratio_ == 0) {
      builder.replace_output(0, data);
      if (builder.node().outputs.size() > 1)
        builder.replace_output(1, builder.add("Expand", {constant(DType::boolean, 1), builder.ints(shape_)}));
      return true;
    }
    const DType dtype = builder.type(data).dtype;
    const ValueId kept =
        builder.add("GreaterOrEqual", {add_noise(builder, shape_), constant(DType::float32, ratio_)});
    const ValueId masked = builder.add("Mul", {data, cast(builder, kept, dtype)});
    builder.replace_output(0, builder.add("Mul", {masked, constant(dtype, 1 / (1 - ratio_))}));
    builder.replace_output(1, kept);
    return true;
  }

 private:
  static double number(Inference& node, size_t index, std::string_view name) {
    layout::require_one_element(node, index, name);
    return to_doubles(node.constant(index))[0];
  }

  Shape shape_;
  double ratio_ = 0;
};

}  // namespace

void register_random(Registry& registry) {
  register_noise(registry);
  registry.add<Random>("RandomNormal", {0, 0}, true);
  registry.add<Random>("RandomNormalLike", {1, 1}, true);
  registry.add<Random>("RandomUniform", {0, 0}, false);
  registry.add<Random>("RandomUniformLike", {1, 1}, false);
  registry.add<Bernoulli>("Bernoulli", {1, 1});
  registry.add<Multinomial>("Multinomial", {1, 1});
  registry.add<Dropout>("Dropout", {1, 3, 2});
}

}  // namespace lamina::ops
