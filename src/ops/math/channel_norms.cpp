// Normalisations of images. Each lowers to statistics, arithmetic on small tensors, and a pass that scales
// and shifts the input, so that the planner can tile each part. None reshapes the input, whatever its
// storage.

#include "kernels/math/convert.h"
#include "kernels/math/map_elements.h"
#include "ops/layout/rules.h"
#include "ops/math/checks.h"
#include "ops/math/families.h"
#include "ops/math/formulas.h"

namespace lamina::ops {
namespace {

/// All inputs after the first hold a float for each channel.
class ChannelNormalization : public Operator {
 protected:
  void define(Inference& node, Expr channels) {
    epsilon_ = node.attributes().get_float("epsilon", 1e-5f);
    for (size_t index = 1; index < node.input_count(); ++index) {
      check_domain(node.dtype(index), Domain::floats);
      node.require(sym::equal(node.shape(index, 1)[0], channels),
                   "a parameter needs one element for each channel");
    }
    node.set_output(0, check_domain(node.dtype(0), Domain::floats), node.shape(0));
  }

  double epsilon() const { return epsilon_; }

 private:
  double epsilon_ = 0;
};

class BatchNormalization : public ChannelNormalization {
 public:
  void infer(Inference& node) override {
    training_ = node.attributes().get_flag("training_mode");
    momentum_ = node.attributes().get_float("momentum", 0.9f);
    if (!training_ && (node.has_output(1) || node.has_output(2))) {
      fail<ModelError>("running statistics are outputs only in training mode");
    }
    const Expr channels = node.rank(0) == 1 ? 1 : shape_with_channels(node)[1];
    define(node, channels);
    for (const size_t index : {1, 2}) node.set_output(index, node.dtype(index + 2), {channels});
  }

  bool lower(Builder& builder) const override {
    const Formulas f(builder);
    const ValueId x = builder.input(0);
    const Statistics statistics = training_ ? train(builder, f) : Statistics{f.input(3), f.input(4)};
    const Affine affine = f.standardizing(statistics, epsilon(), f.input(1), f.input(2));
    const ValueId scale = f.per_channel(affine.scale);
    const ValueId shift = f.per_channel(affine.shift);
    if (builder.type(x).dtype == builder.type(scale).dtype) {
      // In this form a convolution before it can absorb both steps.
      builder.replace_output(0, f("Add", f("Mul", x, scale), shift));
    } else {
      f.apply({scale, shift});
    }
    return true;
  }

 private:
  /// Takes the batch's own statistics, and updates the running ones.
  Statistics train(Builder& builder, const Formulas& f) const {
    std::vector<int64_t> axes = axes_from(2, f.rank());
    axes.push_back(0);
    const Statistics kept = f.moments(builder.input(0), axes);
    const Shape channels = {f.rank() == 1 ? 1 : f.shape()[1]};
    const Statistics batch{builder.reshape(kept.mean, channels), builder.reshape(kept.variance, channels)};
    for (size_t index = 1; index < builder.node().outputs.size(); ++index) {
      const ValueId earlier = f("Mul", f.input(index + 2), f.number(momentum_));
      const ValueId latest = f("Mul", index == 1 ? batch.mean : batch.variance, f.number(1 - momentum_));
      builder.replace_output(index,
                             f.cast(f("Add", earlier, latest), builder.type(builder.input(index + 2)).dtype));
    }
    return batch;
  }

  bool training_ = false;
  double momentum_ = 0;
};

class InstanceNormalization : public ChannelNormalization {
 public:
  void infer(Inference& node) override { define(node, shape_with_channels(node)[1]); }

  bool lower(Builder& builder) const override {
    if (lower_to_groups(builder)) return true;
    const Formulas f(builder);
    const Statistics statistics = f.moments(builder.input(0), axes_from(2, f.rank()));
    f.apply(f.standardizing(statistics, epsilon(), f.per_channel(f.input(1)), f.per_channel(f.input(2))));
    return true;
  }

 private:
  /// PyTorch writes a group norm as this operator on [batch, groups, -1]. Working on the image from before
  /// that reshape keeps it channels-last, and lets it be tiled by rows and columns.
  bool lower_to_groups(Builder& builder) const {
    const ValueId image = layout::reshaped_from(builder, builder.input(0));
    if (image == kNoValue) return false;
    const Shape source = *builder.type(image).shape;
    const Shape shape = *builder.type(builder.input(0)).shape;
    const Expr groups = shape[1];
    if (source.size() < 3 || source[0] != shape[0] || !groups.is_constant() || groups == 0 ||
        !source[1].is_constant() || source[1].value() % groups.value() != 0 || source[1] == 0) {
      return false;
    }
    const auto per_channel = [&](size_t index) {
      const ValueId column = builder.reshape(builder.input(index), {groups, 1});
      const ValueId sizes = builder.ints(Shape{groups, sym::floor_div(source[1], groups)});
      return builder.reshape(builder.add("Expand", {column, sizes}), Shape(1, source[1]));
    };
    const ValueId result =
        builder.add("GroupNormalization", {image, per_channel(1), per_channel(2)},
                    {{"num_groups", groups.value()}, {"epsilon", static_cast<float>(epsilon())}});
    builder.replace_output(0, builder.reshape(result, shape));
    return true;
  }
};

class GroupNormalization : public ChannelNormalization {
 public:
  void infer(Inference& node) override {
    groups_ = node.attributes().get_int("num_groups");
    if (groups_ < 1) fail<ModelError>("num_groups is {}, but must be at least 1", groups_);
    const Expr channels = shape_with_channels(node)[1];
    node.require(sym::equal(sym::mod(channels, groups_), 0), "the groups must divide the channels");
    define(node, channels);
  }

  bool lower(Builder& builder) const override {
    const Formulas f(builder);
    const Expr samples = f.shape()[0];
    const auto grouped = [&](ValueId value, Expr count) {
      return builder.reshape(value, {count, groups_, sym::floor_div(f.shape()[1], groups_)});
    };
    // A group's variance is the mean of its channels' variances plus the variance of their means.
    const Statistics channels = f.moments(builder.input(0), axes_from(2, f.rank()));
    const Statistics between = f.moments(grouped(channels.mean, samples), {2});
    const ValueId within =
        f("ReduceMean", grouped(channels.variance, samples), builder.constant(int_list(Dims{2})));
    const Affine affine = f.standardizing({between.mean, f("Add", within, between.variance)}, epsilon(),
                                          grouped(f.input(1), 1), grouped(f.input(2), 1));
    f.apply({f.per_channel(affine.scale, samples), f.per_channel(affine.shift, samples)});
    return true;
  }

 private:
  int64_t groups_ = 1;
};

class MeanVarianceNormalization : public Operator {
 public:
  void infer(Inference& node) override {
    axes_ =
        node.attributes().has("axes") ? node.attributes().get_ints("axes") : std::vector<int64_t>{0, 2, 3};
    if (axes_.empty()) axes_ = axes_from(0, node.rank(0));
    axis_set(axes_, node.rank(0));
    node.set_output(0, check_domain(node.dtype(0), Domain::floats), node.shape(0));
  }

  bool lower(Builder& builder) const override {
    const Formulas f(builder);
    const Statistics statistics = f.moments(builder.input(0), axes_);
    const ValueId deviation = f("Add", builder.add("Sqrt", {statistics.variance}), f.number(1e-9));
    // With so small an epsilon, the mean must be subtracted first for equal elements to give 0.
    const ValueId result = f("Div", f("Sub", f.input(0), statistics.mean), deviation);
    f.replace_output(0, result);
    return true;
  }

 private:
  std::vector<int64_t> axes_;
};

/// The part that LRN and ChannelSum share: the attribute `size`, and an output like the input.
int64_t infer_channel_window(Inference& node) {
  const int64_t size = node.attributes().get_int("size");
  if (size < 1 || size > INT32_MAX) fail<ModelError>("size is {}, but must be from 1 to {}", size, INT32_MAX);
  node.set_output(0, check_domain(node.dtype(0), Domain::floats), shape_with_channels(node));
  return size;
}

/// For each channel, the sum of the `size` channels around it.
class ChannelSum : public KernelOperator {
 public:
  void infer(Inference& node) override { size_ = infer_channel_window(node); }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    map.broadcast(operands, 0);
    map.input(0)[1] = AxisUse::window(1, 1, -(size_ - 1) / 2, size_ / 2);
  }

  Layout layout(const Operands& /*operands*/) const override { return {.follows_input = true}; }

  void run(const Call& call) const override {
    const View& input = call.inputs[0];
    const View& output = call.outputs[0];
    const int64_t channels = input.shape[1];
    map_elements(kernels::cast_kernel(input.dtype, input.dtype), {input}, output, call.box);
    const kernels::RowKernel add = binary_kernel(kernels::Binary::add, input.dtype);
    for (int64_t shift = -std::min((size_ - 1) / 2, channels); shift <= std::min(size_ / 2, channels);
         ++shift) {
      if (shift == 0) continue;
      Box box(call.box);
      box[1] = intersect(box[1], {-shift, channels - shift});
      View shifted = input;
      shifted.origin += shift * input.strides[1] * size_of(input.dtype);
      map_elements(add, {output, shifted}, output, box);
    }
  }

 private:
  int64_t size_ = 1;
};

class LocalResponseNormalization : public Operator {
 public:
  void infer(Inference& node) override { size_ = infer_channel_window(node); }

  bool lower(Builder& builder) const override {
    const Attributes& attributes = builder.node().attributes;
    const double alpha = attributes.get_float("alpha", 1e-4f);
    const double beta = attributes.get_float("beta", 0.75f);
    const double bias = attributes.get_float("bias", 1);
    const Formulas f(builder);
    const ValueId x = f.input(0);
    const ValueId squares = builder.add("lamina.ChannelSum", {f("Mul", x, x)}, {{"size", size_}});
    const ValueId base =
        builder.add("lamina.MulAdd", {squares, f.number(alpha / static_cast<double>(size_)), f.number(bias)});
    const ValueId result = f("Div", x, f("Pow", base, f.number(beta)));
    f.replace_output(0, result);
    return true;
  }

 private:
  int64_t size_ = 1;
};

}  // namespace

void register_channel_norms(Registry& registry) {
  registry.add<BatchNormalization>("BatchNormalization", {5, 5, 3});
  registry.add<InstanceNormalization>("InstanceNormalization", {3, 3});
  registry.add<GroupNormalization>("GroupNormalization", {3, 3});
  registry.add<MeanVarianceNormalization>("MeanVarianceNormalization", {1, 1});
  registry.add<LocalResponseNormalization>("LRN", {1, 1});
  registry.add<ChannelSum>("lamina.ChannelSum", {1, 1});
}

}  // namespace lamina::ops
