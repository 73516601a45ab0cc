// com.microsoft's MultiHeadAttention, and its Attention, which is the same after a projection.

#include <array>

#include "ops/transformer/attend.h"
#include "ops/transformer/checks.h"
#include "ops/transformer/families.h"

namespace lamina::ops::transformer {
namespace {

/// The attributes, the padding mask and the bias of the scores, which the two operators share.
class PaddedAttention : public Operator {
 protected:
  PaddedAttention(size_t mask_input, size_t bias_input) : mask_input_(mask_input), bias_input_(bias_input) {}

  int64_t heads() const { return heads_; }

  void read_attributes(const Inference& node) {
    heads_ = count_attribute(node, "num_heads");
    scale_ = nonzero_scale(node.attributes());
    is_causal_ = node.attributes().get_flag("unidirectional");
    padding_score_ = node.attributes().get_float("mask_filter_value", -10000);
  }

  void check_masks(Inference& node, const HeadShape& q, Expr keys) const {
    if (node.has_input(bias_input_)) {
      require_broadcast(node, node.shape(bias_input_, 4), {q.batch, q.heads, q.length, keys},
                        "attention_bias must broadcast to the scores");
    }
    if (!node.has_input(mask_input_)) return;
    check_indices(node, mask_input_, "mask");
    const Shape& mask = node.shape(mask_input_);
    if (mask.size() == 1) {
      const bool is_packed = proven(equal(mask[0], 3 * q.batch + 2));
      node.runs_only_if(!is_packed, "a mask of 3 * batch + 2 offsets");
      if (is_packed) return;
      node.require(
          logical_or(equal(mask[0], q.batch), equal(mask[0], 2 * q.batch)),
          "a mask with one axis must have an end, or an end and a start, for each item of the batch");
    } else if (mask.size() == 2) {
      require_broadcast(node, mask, {q.batch, keys}, "a mask with two axes must be [batch, keys]");
    } else if (mask.size() == 3) {
      require_shape(node, mask_input_, {q.batch, q.length, keys},
                    "a mask with three axes must be [batch, queries, keys]");
    } else {
      node.runs_only_if(false, text("a mask of {} axes", mask.size()));
    }
  }

  /// Sets the first output. `k` and `v` begin with `past` cached positions.
  void attend_to(const Steps& steps, ValueId q, ValueId k, ValueId v, Expr past) const {
    AttentionForm form{.q = q, .k = k, .v = v, .scale = scale_};
    const Shape queries = steps.shape(q);
    const Expr keys = steps.shape(k)[2];
    // A single query sees all keys, even if several are new.
    if (is_causal_) form.causal_offset = select(equal(queries[2], 1), keys, past);
    if (steps.has_input(bias_input_)) form.masks.push_back(steps.input(bias_input_));
    if (steps.has_input(mask_input_)) {
      form.masks.push_back(
          steps("Where", {unpadded(steps, queries[0], keys), steps.number(0), steps.number(padding_score_)}));
    }
    steps.set_output(0, steps.flatten_heads(attend(steps, form).result));
  }

 private:
  /// Which keys are not padding: [batch, 1, queries or 1, keys].
  ValueId unpadded(const Steps& steps, Expr batch, Expr keys) const {
    const ValueId mask = steps.input(mask_input_);
    const Shape shape = steps.shape(mask);
    if (shape.size() > 1) {
      const ValueId is_set = steps("Greater", {mask, steps.cast(steps.integer(0), steps.dtype(mask))});
      return steps.reshape(is_set, {shape[0], 1, shape.size() == 3 ? shape[1] : 1, shape.back()});
    }
    const auto bounds = [&](Expr start) {
      return steps.reshape(steps.narrow(steps.cast(mask, DType::int64), 0, start, batch), {batch, 1, 1, 1});
    };
    const ValueId before_end = steps("Less", {steps.range(keys), bounds(0)});
    if (shape[0] == batch) return before_end;
    const ValueId starts =
        steps("Mul", {bounds(shape[0] - batch), steps.integer(not_equal(shape[0], batch))});
    return steps("And", {before_end, steps("GreaterOrEqual", {steps.range(keys), starts})});
  }

  size_t mask_input_;
  size_t bias_input_;
  int64_t heads_ = 0;
  std::optional<float> scale_;
  float padding_score_ = 0;
  bool is_causal_ = false;
};

class MultiHeadAttention final : public PaddedAttention {
  enum Input : std::uint8_t {
    kQ,
    kK,
    kV,
    kBias,
    kMask,
    kScoreBias,
    kPastKey,
    kPastValue,
    kPastLength,
    kBeams
  };

 public:
  MultiHeadAttention() : PaddedAttention(kMask, kScoreBias) {}

  void infer(Inference& node) override {
    const DType dtype = float_dtype(node, {kQ, kK, kV, kBias, kScoreBias, kPastKey, kPastValue});
    read_attributes(node);
    node.runs_only_if(!node.has_input(kPastLength) && !node.has_input(kBeams),
                      "past_sequence_length or cache_indirection");
    node.runs_only_if(!node.has_output(3), "the output qk");
    const HeadShape q = heads_of(node, kQ);
    HeadShape k = heads_of(node, kK);
    HeadShape v = heads_of(node, kV);
    require_attention(node, q, k, v);
    node.require(equal(k.heads, heads()), "the keys must have 'num_heads' heads");
    require_shape(node, kBias, {heads() * (q.size + k.size + v.size)},
                  "the bias must cover a query, a key and a value");
    if (node.attributes().get_flag("unidirectional")) {
      node.require(logical_or(less_equal(q.length, 1), less_equal(k.length, q.length)),
                   "a unidirectional attention needs a query for each new key");
    }
    v.length = k.length = k.length + cached_length(node, kPastKey, k, v);
    check_masks(node, q, k.length);
    node.set_output(0, dtype, {q.batch, q.length, heads() * v.size});
    node.set_output(1, dtype, k.split());
    node.set_output(2, dtype, v.split());
    node.set_output(3, dtype, {q.batch, q.heads, q.length, k.length});
  }

  bool lower(Builder& builder) const override {
    const Steps steps(builder);
    std::array<ValueId, 3> parts{};
    Expr bias_start = 0;
    for (const Input part : {kQ, kK, kV}) {
      ValueId value = unpacked(steps, part);
      const Shape shape = steps.shape(value);
      // Keys and values that come in heads are from a cache, and have had their bias.
      if (shape.size() == 3 && steps.has_input(kBias))
        value = steps.plus(value, steps.narrow(steps.input(kBias), 0, bias_start, shape[2]));
      bias_start = bias_start + shape.back();
      parts[part] = steps.split_heads(value, heads());
    }
    const ValueId k = steps.append(steps.input(kPastKey), parts[kK], 2);
    const ValueId v = steps.append(steps.input(kPastValue), parts[kV], 2);
    attend_to(steps, parts[kQ], k, v, steps.shape(k)[2] - steps.shape(parts[kK])[2]);
    steps.set_output(1, k);
    steps.set_output(2, v);
    return true;
  }

 private:
  /// Q, K or V. The last input that is given may hold the later ones too: [batch, length, heads, 2 or 3,
  /// size].
  HeadShape heads_of(Inference& node, Input part) {
    if (node.has_input(kV) && !node.has_input(kK)) fail<ModelError>("'value' is given without 'key'");
    last_given_ = node.has_input(kV) ? kV : node.has_input(kK) ? kK : kQ;
    if (is_packed(part)) {
      const Shape shape = node.shape(last_given_, 5);
      node.require(equal(shape[2], heads()), "a packed input must have 'num_heads' heads");
      node.require(equal(shape[3], 3 - last_given_), "a packed input must hold Q, K and V, or K and V");
      return {shape[0], heads(), shape[1], shape[4]};
    }
    const bool is_split = part != kQ && node.rank(kK) == 4;
    return is_split ? split_heads(node, part) : merged_heads(node, part, heads());
  }

  bool is_packed(Input part) const { return last_given_ != kV && part >= last_given_; }

  ValueId unpacked(const Steps& steps, Input part) const {
    if (!is_packed(part)) return steps.input(part);
    const Shape shape = steps.shape(steps.input(last_given_));
    return steps.reshape(steps.narrow(steps.input(last_given_), 3, part - last_given_, 1),
                         {shape[0], shape[1], heads() * shape[4]});
  }

  Input last_given_ = kV;
};

class ProjectedAttention final : public PaddedAttention {
  enum Input : std::uint8_t { kX, kWeights, kBias, kMask, kPast, kScoreBias, kPastLength };

 public:
  ProjectedAttention() : PaddedAttention(kMask, kScoreBias) {}

  void infer(Inference& node) override {
    const DType dtype = float_dtype(node, {kX, kWeights, kBias, kPast, kScoreBias});
    read_attributes(node);
    node.runs_only_if(!node.attributes().get_flag("do_rotary"), "do_rotary");
    node.runs_only_if(
        !node.attributes().get_flag("past_present_share_buffer") && !node.has_input(kPastLength),
        "past_present_share_buffer");
    const Shape x = node.shape(kX, 3);
    const Shape weights = node.shape(kWeights, 2);
    const Shape widths = hidden_sizes(node.attributes(), weights[1]);
    require_shape(node, kWeights, {x[2], widths[0] + widths[1] + widths[2]},
                  "the weights must be [input size, the hidden sizes of Q, K and V together]");
    require_shape(node, kBias, {weights[1]}, "the bias must have an entry for each column of the weights");
    for (const Expr width : widths)
      node.require(equal(mod(width, heads()), 0), "the number of heads must divide the hidden size");

    const HeadShape q{x[0], heads(), x[1], floor_div(widths[0], heads())};
    const Expr past = node.has_input(kPast) ? node.shape(kPast, 5)[3] : 0;
    require_shape(node, kPast, {2, q.batch, q.heads, past, q.size},
                  "past must be [2, batch, heads, past length, head size]");
    if (node.has_input(kPast) || node.has_output(1))
      node.require(equal(widths[1], widths[2]), "keys and values that share a cache must have one size");
    check_masks(node, q, past + q.length);
    node.set_output(0, dtype, {q.batch, q.length, widths[2]});
    node.set_output(1, dtype, {2, q.batch, q.heads, past + q.length, q.size});
  }

  bool lower(Builder& builder) const override {
    const Steps steps(builder);
    const ValueId all = steps.plus(steps("MatMul", {steps.real_input(kX), steps.real_input(kWeights)}),
                                   steps.real_input(kBias));
    const Shape widths = hidden_sizes(builder.node().attributes, steps.shape(all)[2]);
    const auto part = [&](Expr start, Expr width) {
      return steps.split_heads(steps.narrow(all, 2, start, width), heads());
    };
    const ValueId q = part(0, widths[0]);
    if (!steps.has_input(kPast) && !steps.has_output(1)) {
      attend_to(steps, q, part(widths[0], widths[1]), part(2 * widths[0], widths[2]), 0);
      return true;
    }
    const Shape shape = steps.shape(q);
    const ValueId pairs = steps.reshape(steps.narrow(all, 2, widths[0], 2 * widths[0]),
                                        {shape[0], shape[2], 2, shape[1], shape[3]});
    const ValueId present = steps.append(steps.real_input(kPast), steps.transpose(pairs, {2, 0, 3, 1, 4}), 3);
    const Expr keys = steps.shape(present)[3];
    const auto cached = [&](int64_t index) {
      return steps.reshape(steps.narrow(present, 0, index, 1), {shape[0], shape[1], keys, shape[3]});
    };
    const ValueId k = cached(0);
    attend_to(steps, q, k, cached(1), keys - shape[2]);
    steps.set_output(1, present);
    return true;
  }

 private:
  /// Of Q, K and V.
  static Shape hidden_sizes(const Attributes& attributes, Expr columns) {
    const std::vector<int64_t> sizes = attributes.get_ints("qkv_hidden_sizes");
    if (sizes.empty()) return Shape(3, floor_div(columns, 3));
    if (sizes.size() != 3 || sizes[0] != sizes[1] || sizes[0] < 1 || sizes[2] < 1) {
      fail<ModelError>("'qkv_hidden_sizes' is {}, but must be three positive sizes, the first two equal",
                       shape_text(Shape(sizes.begin(), sizes.end())));
    }
    return {sizes.begin(), sizes.end()};
  }
};

}  // namespace

void register_multi_head_attention(Registry& registry) {
  registry.add<MultiHeadAttention>("com.microsoft.MultiHeadAttention", {1, 10, 4});
  registry.add<ProjectedAttention>("com.microsoft.Attention", {2, 7, 2});
}

}  // namespace lamina::ops::transformer
