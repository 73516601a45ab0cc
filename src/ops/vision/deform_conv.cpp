#include "kernels/vision/deform.h"
#include "ops/layout/rules.h"
#include "ops/vision/families.h"
#include "ops/window.h"

namespace lamina::ops {
namespace {

enum Input : std::uint8_t { kImage, kFilter, kOffsets, kBias, kMask };

/// The rules that DeformConv shares with its first half. The params are the filter's spatial dims.
class Deforming {
 protected:
  /// Returns the shape of the convolution's result.
  Shape infer_shape(Inference& node) {
    node.runs_only_on(node.common_dtype(0, node.input_count()), {DType::float32});
    const int rank = node.rank(kFilter);
    if (rank < 3) fail<ModelError>("the filter needs at least 3 axes, but has {}", rank);
    node.runs_only_if(rank - 2 <= kernels::kMaxDeformedAxes, "a convolution over more than 3 axes");
    const Shape image = node.shape(kImage, rank);
    filter_ = node.shape(kFilter);
    check_channels(node, image[1]);

    const Attributes& attributes = node.attributes();
    const size_t axes = image.size() - 2;
    strides_ = list_attribute(attributes, "strides", axes, 1);
    dilations_ = list_attribute(attributes, "dilations", axes, 1);
    pads_ = list_attribute(attributes, "pads", 2 * axes, 0);
    const Dims declared = list_attribute(attributes, "kernel_shape", axes, 1);
    const Placement placement(attributes, axes, false);
    Shape shape{image[0], filter_[0]};
    for (size_t axis = 0; axis < axes; ++axis) {
      const Expr taps = filter_[2 + axis];
      if (!attributes.get_ints("kernel_shape").empty())
        node.require(equal(taps, declared[axis]), "the filter's shape must agree with 'kernel_shape'");
      node.require(less_equal(1, taps), "the filter must not be empty along a spatial axis");
      const Expr extent = (taps - 1) * dilations_[axis] + 1;
      shape.push_back(placement.forward(node, axis, image[2 + axis], extent, strides_[axis]).size);
      node.add_param(taps);
    }
    require_shape(node, kOffsets, shape, taps() * offset_groups_ * (rank - 2),
                  "the offsets need an entry for each output pixel, offset group, tap and axis");
    require_shape(node, kMask, shape, taps() * offset_groups_,
                  "the mask needs an entry for each output pixel, offset group and tap");
    return shape;
  }

  Expr taps() const { return sym::product(std::span<const Expr>(filter_).subspan(2)); }

  void check_channels(Inference& node, Expr channels) {
    groups_ = node.attributes().get_int("group", 1);
    offset_groups_ = node.attributes().get_int("offset_group", 1);
    if (groups_ < 1 || offset_groups_ < 1)
      fail<ModelError>("'group' and 'offset_group' must be positive, but are {} and {}", groups_,
                       offset_groups_);
    node.require(equal(channels, filter_[1] * groups_), "the input's channels must be those of the filter");
    node.require(equal(sym::mod(filter_[0], groups_), 0), "'group' must divide the output channels");
    node.require(equal(sym::mod(channels, offset_groups_), 0),
                 "'offset_group' must divide the input channels");
    if (node.has_input(kBias))
      node.require(equal(node.shape(kBias, 1)[0], filter_[0]),
                   "the bias needs an entry for each output channel");
  }

  /// Requires that an input has `shape` but for its channels. The mask may be absent.
  static void require_shape(Inference& node, size_t input, Shape shape, Expr channels, std::string_view why) {
    if (input == kMask && !node.has_input(input)) return;
    shape[1] = channels;
    const Shape given = node.shape(input, static_cast<int>(shape.size()));
    for (size_t axis = 0; axis < shape.size(); ++axis) node.require(equal(given[axis], shape[axis]), why);
  }

  int64_t groups_ = 1;
  int64_t offset_groups_ = 1;
  Shape filter_;
  Dims strides_;
  Dims dilations_;
  Dims pads_;
};

/// Becomes a node that samples the image at each tap, and a pointwise Conv over those samples.
class DeformConv final : public Operator, Deforming {
 public:
  void infer(Inference& node) override { node.set_output(0, node.dtype(kImage), infer_shape(node)); }

  bool lower(Builder& builder) const override {
    const ValueId samples = builder.add("lamina.DeformedSamples",
                                        {builder.input(kImage), builder.input(kFilter),
                                         builder.input(kOffsets), kNoValue, builder.input(kMask)},
                                        builder.node().attributes);
    const ValueId by_channel = builder.reshape(builder.input(kFilter), {filter_[0], filter_[1], taps()});
    Shape pointwise(filter_.size(), Expr(1));
    pointwise[0] = filter_[0];
    pointwise[1] = filter_[1] * taps();
    ValueIds inputs{samples, builder.reshape(layout::transpose(builder, by_channel, {0, 2, 1}), pointwise)};
    if (builder.input(kBias) != kNoValue) inputs.push_back(builder.input(kBias));
    builder.replace_output(0, builder.add("Conv", inputs, {{"group", groups_}}));
    return true;
  }
};

class DeformedSamples final : public KernelOperator, Deforming {
 public:
  void infer(Inference& node) override {
    Shape shape = infer_shape(node);
    node.consume(kFilter);
    shape[1] = filter_[1] * groups_ * taps();
    node.set_output(0, node.dtype(kImage), shape);
  }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    map.keep_whole(1);
    map.input(kImage)[0] = AxisUse::same(0);
    for (const size_t input : {kOffsets, kMask}) {
      if (!operands.has_input(input)) continue;
      layout::map_same_axes(map, input);
      map.input(input)[1] = {};
    }
  }

  Layout layout(const Operands& /*operands*/) const override {
    return {.unit_inputs = {1}, .unit_output = 1};
  }

  Work work(const Operands& operands, BoxSpan box) const override {
    const auto samples = static_cast<double>(volume(box));
    const auto channels = static_cast<double>(std::max<int64_t>(operands.inputs[kImage].shape[1], 1));
    const double flops = 2 * samples * static_cast<double>(1 << strides_.size());
    const auto runs = static_cast<double>(std::max(groups_, offset_groups_));
    return {.flops = flops, .cycles = flops / 12 + 80 * runs * samples / channels, .splits = {{0}, {2}}};
  }

  void run(const Call& call) const override {
    kernels::sample_deformed(
        {call.inputs[kImage], call.inputs[kOffsets], call.has_input(kMask) ? call.inputs[kMask] : View(),
         call.outputs[0], groups_, offset_groups_, call.params, pads_, strides_, dilations_},
        call.box);
  }
};

}  // namespace

void register_deform_conv(Registry& registry) {
  registry.add<DeformConv>("DeformConv", {3, 5});
  registry.add<DeformedSamples>("lamina.DeformedSamples", {3, 5});
}

}  // namespace lamina::ops
