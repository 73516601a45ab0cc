// ONNX Runtime's normalizations, most of which first add something to their input.

#include "ops/math/checks.h"
#include "ops/transformer/checks.h"
#include "ops/transformer/families.h"
#include "ops/transformer/steps.h"

namespace lamina::ops::transformer {
namespace {

constexpr float kBertEpsilon = 1e-12F;

void require_vectors(Inference& node, std::initializer_list<size_t> inputs, Expr size) {
  for (const size_t input : inputs)
    require_shape(node, input, {size}, "gamma, beta and bias must have an entry for each channel");
}

/// 1 / sqrt(mean(x * x) + epsilon), over the axes from `first` on.
ValueId inverse_rms(const Steps& steps, ValueId x, int first, float epsilon) {
  const ValueId axes =
      steps.builder().constant(int_list(axes_from(first, static_cast<int>(steps.shape(x).size()))));
  const ValueId mean = steps("ReduceMean", {steps("Mul", {x, x}), axes});
  return steps("Reciprocal", {steps("Sqrt", {steps.plus(mean, steps.number(epsilon))})});
}

class SimplifiedLayerNormalization final : public Operator {
 public:
  void infer(Inference& node) override {
    float_dtype(node, {0});
    const DType dtype = node.output(0).dtype = float_dtype(node, {1});
    const int64_t code = node.attributes().get_int("stash_type", 1);
    const DType stash = dtype_from_code(code).value_or(DType::undefined);
    if (!is_float(stash))
      fail<ModelError>("'stash_type' is {}, which is not the number of a float type", code);
    axis_ = Inference::axis(node.attributes().get_int("axis", -1), node.rank(0));
    require_broadcast_to_first(node, 1);
    Shape shape = node.shape(0);
    node.set_output(0, dtype, shape);
    std::fill(shape.begin() + axis_, shape.end(), 1);
    node.set_output(1, stash, shape);
  }

  bool lower(Builder& builder) const override {
    const Steps steps(builder);
    const float epsilon = builder.node().attributes.get_float("epsilon", 1e-5F);
    const ValueId x = steps.real_input(0);
    steps.set_output(0, steps("RMSNormalization", {x, steps.real_input(1)},
                              {{"axis", int64_t{axis_}}, {"epsilon", epsilon}}));
    if (steps.has_output(1)) steps.set_output(1, inverse_rms(steps, x, axis_, epsilon));
    return true;
  }

 private:
  int axis_ = 0;
};

/// Not centred, this is SkipSimplifiedLayerNormalization, which has no beta.
class SkipLayerNormalization final : public Operator {
  enum Input : std::uint8_t { kX, kSkip, kGamma, kBeta };
  enum Output : std::uint8_t { kY, kMean, kInverseDeviation, kSum };

 public:
  explicit SkipLayerNormalization(bool centered) : centered_(centered), bias_(centered ? kBeta + 1 : kBeta) {}

  void infer(Inference& node) override {
    const DType dtype = float_dtype(node, {kX, kSkip, kGamma, kBeta, bias_});
    Shape shape = node.shape(kX);
    if (shape.size() != 2 && shape.size() != 3)
      fail<ModelError>("the input must have 2 or 3 axes, but its shape is {}", shape_text(shape));
    require_broadcast_to_first(node, kSkip);
    require_vectors(node, {kGamma, kBeta, bias_}, shape.back());
    for (const Output output : {kY, kSum}) node.set_output(output, dtype, shape);
    shape.back() = 1;
    for (const Output output : {kMean, kInverseDeviation}) node.set_output(output, DType::float32, shape);
  }

  bool lower(Builder& builder) const override {
    const Steps steps(builder);
    const float epsilon = builder.node().attributes.get_float("epsilon", kBertEpsilon);
    // In this order, the product that makes the input can take both additions.
    const ValueId biased = steps.plus(steps.real_input(kX), steps.real_input(bias_));
    const ValueId sum = steps.plus(biased, steps.real_input(kSkip));
    steps.set_output(kSum, sum);
    if (centered_) {
      const size_t count = steps.has_output(kMean) || steps.has_output(kInverseDeviation) ? 3 : 1;
      const ValueIds outputs =
          builder.add_node("LayerNormalization", {sum, steps.real_input(kGamma), steps.real_input(kBeta)},
                           {{"epsilon", epsilon}}, count);
      for (size_t index = 0; index < count; ++index) steps.set_output(index, outputs[index]);
      return true;
    }
    steps.set_output(kY, steps("RMSNormalization", {sum, steps.real_input(kGamma)}, {{"epsilon", epsilon}}));
    if (steps.has_output(kMean))
      steps.set_output(kMean, steps.expand(steps.number(0), steps.shape(builder.node().outputs[kMean])));
    if (steps.has_output(kInverseDeviation))
      steps.set_output(kInverseDeviation,
                       inverse_rms(steps, sum, static_cast<int>(steps.shape(sum).size()) - 1, epsilon));
    return true;
  }

 private:
  bool centered_;
  size_t bias_;
};

class EmbedLayerNormalization final : public Operator {
  enum Input : std::uint8_t {
    kWordIds,
    kSegmentIds,
    kWords,
    kPositions,
    kSegments,
    kGamma,
    kBeta,
    kMask,
    kPositionIds
  };
  enum Output : std::uint8_t { kY, kLengths, kSum };

 public:
  void infer(Inference& node) override {
    const DType dtype = float_dtype(node, {kWords, kPositions, kSegments, kGamma, kBeta});
    precision_ = dtype == DType::float64 ? dtype : DType::float32;
    if (!node.has_input(kPositions) || !node.has_input(kGamma))
      fail<ModelError>("it needs position_embedding and gamma");
    check_paired(node, kSegmentIds, kSegments, "segment_ids and segment_embedding");
    const Shape tokens = node.shape(kWordIds, 2);
    const Expr hidden = node.shape(kWords, 2)[1];
    for (const Input input : {kWordIds, kSegmentIds, kMask, kPositionIds})
      check_indices(node, input, input == kMask ? "mask" : "ids");
    for (const Input input : {kSegmentIds, kMask})
      require_shape(node, input, tokens, "segment_ids and mask must have the shape of input_ids");
    for (const Input input : {kPositions, kSegments}) {
      if (node.has_input(input))
        node.require(equal(node.shape(input, 2)[1], hidden), "the embeddings must be equally wide");
    }
    if (node.has_input(kPositionIds)) {
      require_broadcast(node, node.shape(kPositionIds, 2), tokens, "there must be a position for each token");
    } else {
      node.require(less_equal(tokens[1], node.shape(kPositions, 2)[0]),
                   "each position must have an embedding");
    }
    require_vectors(node, {kGamma, kBeta}, hidden);
    for (const Output output : {kY, kSum}) node.set_output(output, dtype, {tokens[0], tokens[1], hidden});
    node.set_output(kLengths, DType::int32, {tokens[0]});
  }

  bool lower(Builder& builder) const override {
    const Steps steps(builder, precision_);
    const Shape tokens = steps.shape(steps.input(kWordIds));
    const auto rows = [&](Input table, Input ids) {
      return steps.real(steps("Gather", {steps.input(table), steps.input(ids)}));
    };
    ValueId sum = rows(kWords, kWordIds);
    sum = steps.plus(sum, steps.has_input(kPositionIds)
                              ? rows(kPositions, kPositionIds)
                              : steps.narrow(steps.real_input(kPositions), 0, 0, tokens[1]));
    if (steps.has_input(kSegments)) sum = steps.plus(sum, rows(kSegments, kSegmentIds));
    const float epsilon = builder.node().attributes.get_float("epsilon", kBertEpsilon);
    steps.set_output(kY, steps("LayerNormalization", {sum, steps.real_input(kGamma), steps.real_input(kBeta)},
                               {{"epsilon", epsilon}}));
    steps.set_output(kSum, sum);
    if (steps.has_output(kLengths)) steps.set_output(kLengths, unmasked_counts(steps, tokens[0]));
    return true;
  }

 private:
  /// Zeros if there is no mask.
  static ValueId unmasked_counts(const Steps& steps, Expr batch) {
    if (!steps.has_input(kMask)) return steps.expand(steps.integer(0), {batch});
    const ValueId is_set = steps("Equal", {steps.cast(steps.input(kMask), DType::int64), steps.integer(1)});
    return steps("ReduceSum", {steps.cast(is_set, DType::int32), steps.builder().ints(Shape{Expr(1)})},
                 {{"keepdims", int64_t{0}}});
  }

  DType precision_ = DType::undefined;
};

/// With the inputs `skip` and `bias`, this is SkipGroupNorm.
class GroupNorm final : public Operator {
  enum Input : std::uint8_t { kX, kGamma, kBeta, kSkip, kBias };

 public:
  void infer(Inference& node) override {
    const DType dtype = float_dtype(node, {kX, kSkip, kBias});
    float_dtype(node, {kGamma, kBeta});
    groups_ = count_attribute(node, "groups");
    is_channels_last_ = node.attributes().get_flag("channels_last", true);
    const int64_t activation = node.attributes().get_int("activation");
    if (activation != 0 && activation != 1)
      fail<ModelError>("'activation' is {}, but must be 0, or 1 for SiLU", activation);
    is_gated_ = activation == 1;
    const Shape x = node.shape(kX, 4);
    const Expr channels = x[is_channels_last_ ? 3 : 1];
    node.require(equal(mod(channels, groups_), 0), "the groups must divide the channels");
    require_vectors(node, {kGamma, kBeta, kBias}, channels);
    if (node.has_input(kSkip) && node.rank(kSkip) == 2) {
      require_shape(node, kSkip, {x[0], channels}, "a skip with two axes must be [batch, channels]");
    } else if (node.has_input(kSkip)) {
      require_broadcast(node, node.shape(kSkip, 4), x, "the skip must broadcast to the input");
    }
    for (const size_t output : {0, 1}) node.set_output(output, dtype, x);
  }

  bool lower(Builder& builder) const override {
    const Steps steps(builder);
    const Shape x = steps.shape(steps.input(kX));
    const auto by_channel = [&](ValueId value, Expr batch) {
      return steps.reshape(value, is_channels_last_ ? Shape{batch, 1, 1, x[3]} : Shape{batch, x[1], 1, 1});
    };
    ValueId skip = steps.real_input(kSkip);
    if (skip != kNoValue && steps.shape(skip).size() == 2) skip = by_channel(skip, x[0]);
    ValueId y = steps.plus(steps.real_input(kX), by_channel(steps.real_input(kBias), 1));
    y = steps.plus(y, skip);
    steps.set_output(1, y);
    if (is_channels_last_) y = steps.transpose(y, {0, 3, 1, 2});
    y = steps("GroupNormalization", {y, steps.real_input(kGamma), steps.real_input(kBeta)},
              {{"num_groups", groups_}, {"epsilon", builder.node().attributes.get_float("epsilon", 1e-5F)}});
    if (is_gated_) y = steps("Swish", {y});
    steps.set_output(0, is_channels_last_ ? steps.transpose(y, {0, 2, 3, 1}) : y);
    return true;
  }

 private:
  int64_t groups_ = 0;
  bool is_channels_last_ = true;
  bool is_gated_ = false;
};

}  // namespace

void register_norms(Registry& registry) {
  // ONNX Runtime defines this one in the standard domain.
  registry.add<SimplifiedLayerNormalization>("SimplifiedLayerNormalization", {2, 2, 2});
  registry.add<SkipLayerNormalization>("com.microsoft.SkipLayerNormalization", {3, 5, 4}, true);
  registry.add<SkipLayerNormalization>("com.microsoft.SkipSimplifiedLayerNormalization", {3, 4, 4}, false);
  registry.add<EmbedLayerNormalization>("com.microsoft.EmbedLayerNormalization", {1, 9, 3});
  registry.add<GroupNorm>("com.microsoft.GroupNorm", {3, 3});
  registry.add<GroupNorm>("com.microsoft.SkipGroupNorm", {4, 5, 2});
}

}  // namespace lamina::ops::transformer
