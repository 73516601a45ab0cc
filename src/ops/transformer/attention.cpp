// The standard's Attention.

#include <limits>

#include "ops/transformer/attend.h"
#include "ops/transformer/checks.h"
#include "ops/transformer/families.h"

namespace lamina::ops::transformer {
namespace {

enum Input : std::uint8_t { kQ, kK, kV, kMask, kPastKey, kPastValue, kKeyCounts };
enum Output : std::uint8_t { kY, kPresentKey, kPresentValue, kScores };

class Attention final : public Operator {
 public:
  void infer(Inference& node) override {
    const DType dtype = float_dtype(node, {kQ, kK, kPastKey});
    const DType value_dtype = float_dtype(node, {kV, kPastValue});
    read_attributes(node);
    if (node.rank(kQ) != 3 && node.rank(kQ) != 4)
      fail<ModelError>("Q must have 3 or 4 axes, but its shape is {}", shape_text(node.shape(kQ)));
    const HeadShape q = heads_of(node, kQ, "q_num_heads");
    HeadShape k = heads_of(node, kK, "kv_num_heads");
    HeadShape v = heads_of(node, kV, "kv_num_heads");
    require_attention(node, q, k, v);
    v.length = k.length = k.length + cached_length(node, kPastKey, k, v);

    if (node.has_input(kMask) && node.rank(kMask) > 0) {
      const Shape& mask = node.shape(kMask);
      node.require(less_equal(mask.back(), k.length), "attn_mask must not be longer than the keys");
      require_broadcast(node, mask, {q.batch, q.heads, q.length, mask.back()},
                        "attn_mask must broadcast to the scores");
    }
    check_indices(node, kKeyCounts, "nonpad_kv_seqlen");
    require_shape(node, kKeyCounts, {q.batch},
                  "nonpad_kv_seqlen must have one length for each item of the batch");

    const HeadShape y{q.batch, q.heads, q.length, v.size};
    node.set_output(kY, dtype, node.rank(kQ) == 3 ? y.merged() : y.split());
    node.set_output(kPresentKey, dtype, k.split());
    node.set_output(kPresentValue, value_dtype, v.split());
    node.set_output(kScores, dtype, {q.batch, q.heads, q.length, k.length});
  }

  bool lower(Builder& builder) const override {
    const Steps steps(builder, precision_);
    const Attributes& attributes = builder.node().attributes;
    const auto heads = [&](Input input, std::string_view count) {
      return steps.split_heads(steps.input(input), attributes.get_int(count, 0));
    };
    AttentionForm form = form_;
    form.q = heads(kQ, "q_num_heads");
    form.k = steps.append(steps.input(kPastKey), heads(kK, "kv_num_heads"), 2);
    form.v = steps.append(steps.input(kPastValue), heads(kV, "kv_num_heads"), 2);
    steps.set_output(kPresentKey, form.k);
    steps.set_output(kPresentValue, form.v);
    bound_keys(steps, form, attributes.get_flag("is_causal"));
    if (steps.has_input(kMask)) add_mask(steps, form);

    const Attended attended = attend(steps, form);
    const bool is_merged = steps.shape(steps.input(kQ)).size() == 3;
    steps.set_output(kY,
                     is_merged ? steps.flatten_heads(attended.result) : steps.swap_heads(attended.result));
    steps.set_output(kScores, attended.scores);
    return true;
  }

 private:
  void read_attributes(const Inference& node) {
    const Attributes& attributes = node.attributes();
    if (attributes.has("scale")) form_.scale = attributes.get_float("scale", 1);
    form_.softcap = attributes.get_float("softcap", 0);
    const int64_t mode = attributes.get_int("qk_matmul_output_mode", 0);
    if (mode < 0 || mode > 3)
      fail<ModelError>("'qk_matmul_output_mode' is {}, but must be from 0 to 3", mode);
    if (node.has_output(kScores)) form_.wanted_scores = static_cast<ScoreStage>(mode);

    // No softmax is computed in less than float32, whatever is asked for.
    const int64_t code = attributes.get_int("softmax_precision", 1);
    const DType softmax = dtype_from_code(code).value_or(DType::undefined);
    if (!is_float(softmax))
      fail<ModelError>("'softmax_precision' is {}, which is not the number of a float type", code);
    if (softmax == DType::float64 || node.dtype(kV) == DType::float64) precision_ = DType::float64;
  }

  static HeadShape heads_of(Inference& node, Input input, std::string_view count) {
    if (node.rank(kQ) == 3) return merged_heads(node, input, count_attribute(node, count));
    const HeadShape shape = split_heads(node, input);
    if (node.attributes().has(count))
      node.require(equal(shape.heads, count_attribute(node, count)),
                   text("the heads must be as many as '{}' says", count));
    return shape;
  }

  /// The queries of a causal attention follow past_key, or else are the last that nonpad_kv_seqlen counts.
  /// The second is an erratum to opset 24: onnx 1.22 still puts them first.
  static void bound_keys(const Steps& steps, AttentionForm& form, bool is_causal) {
    const Shape q = steps.shape(form.q);
    form.key_end = steps.reshape(steps.cast(steps.input(kKeyCounts), DType::int64), {q[0], 1, 1, 1});
    if (!is_causal) return;
    if (steps.has_input(kPastKey) || !steps.has_input(kKeyCounts)) {
      form.causal_offset = steps.has_input(kPastKey) ? steps.shape(steps.input(kPastKey))[2] : 0;
    } else {
      const ValueId later_queries = steps("Sub", {steps.integer(q[2] - 1), steps.range(q[2])});
      form.key_end = steps("Sub", {form.key_end, steps.reshape(later_queries, {q[2], 1})});
    }
  }

  /// A mask hides the keys beyond its end. Those are left out, unless their scores are wanted.
  static void add_mask(const Steps& steps, AttentionForm& form) {
    const bool is_boolean = steps.dtype(steps.input(kMask)) == DType::boolean;
    ValueId mask = is_boolean ? steps.input(kMask) : steps.real_input(kMask);
    const Expr keys = steps.shape(form.k)[2];
    const Expr covered = steps.shape(mask).empty() ? keys : steps.shape(mask).back();
    if (form.wanted_scores) {
      mask =
          steps.pad_last(mask, 0, keys - covered, is_boolean ? 0 : -std::numeric_limits<double>::infinity());
    } else {
      form.k = steps.narrow(form.k, 2, 0, covered);
      form.v = steps.narrow(form.v, 2, 0, covered);
    }
    form.masks.push_back(mask);
  }

  AttentionForm form_;
  DType precision_ = DType::undefined;
};

}  // namespace

void register_attention(Registry& registry) { registry.add<Attention>("Attention", {3, 7, 4}); }

}  // namespace lamina::ops::transformer
