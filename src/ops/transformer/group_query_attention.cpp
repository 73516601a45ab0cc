// com.microsoft's GroupQueryAttention: causal attention over a cache, in which each item of the batch has
// its own length.

#include "ops/layout/rules.h"
#include "ops/transformer/attend.h"
#include "ops/transformer/checks.h"
#include "ops/transformer/families.h"

namespace lamina::ops::transformer {
namespace {

enum Input : std::uint8_t {
  kQ,
  kK,
  kV,
  kPastKey,
  kPastValue,
  kLastPositions,
  kTotalLength,
  kCos,
  kSin,
  kPositions,
  kScoreBias,
  kSinks,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kQueryLengths,
  kInputCount
};

/// lamina.PastLengths(seqlens_k, [new tokens, total length, cache length]): how many cached tokens come
/// before the new ones, for each item. A call with as many new tokens as the total is a prompt, which may be
/// padded at its end, and has no past.
class PastLengths final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    if (node.dtype(0) != DType::int64)
      fail<ModelError>("the positions must be int64, not {}", name_of(node.dtype(0)));
    for (const Expr size : layout::list_input(node, 1, "sizes", 3)) node.add_param(size);
    node.set_output(0, DType::int64, node.shape(0, 1));
  }

  void map_axes(const Operands& /*operands*/, AxisMap& map) const override { layout::map_same_axes(map, 0); }

  void run(const Call& call) const override {
    const int64_t added = call.params[0];
    const int64_t total = call.params[1];
    const int64_t cached = call.params[2];
    const bool is_prompt = added == total;
    const int64_t least = is_prompt ? 0 : added - 1;
    const int64_t most = std::min(total, checked_add(cached, added)) - 1;
    for (int64_t item = call.box[0].begin; item < call.box[0].end; ++item) {
      const int64_t last = call.inputs[0].data<int64_t>()[item * call.inputs[0].strides[0]];
      if (last < least || last > most) {
        fail<InputError>(
            "seqlens_k[{}] is {}, but must be from {} to {}, given {} new tokens, a cache of {} and a "
            "total_sequence_length of {}",
            item, last, least, most, added, cached, total);
      }
      call.outputs[0].data<int64_t>()[item * call.outputs[0].strides[0]] = is_prompt ? 0 : last + 1 - added;
    }
  }
};

class GroupQueryAttention final : public Operator {
 public:
  void infer(Inference& node) override {
    const DType dtype = float_dtype(node, {kQ, kK, kV, kCos, kSin, kScoreBias, kSinks});
    runs_in_float32(node, dtype);
    read_attributes(node);
    const bool is_plain = refuse_other_forms(node);
    check_paired(node, kK, kV, "key and value");
    HeadShape q = merged_heads(node, kQ, node.has_input(kK) ? heads_ : heads_ + 2 * key_heads_);
    q.heads = heads_;
    HeadShape k{q.batch, key_heads_, q.length, q.size};
    require_attention(node, q, k, k);
    for (const Input input : {kK, kV})
      require_shape(node, input, k.merged(),
                    "keys and values must be [batch, queries, kv_num_heads * head size]");
    node.set_output(0, dtype, q.merged());
    if (!is_plain) {
      for (const size_t output : {1, 2})
        node.set_unknown_dims(output, node.dtype(node.has_input(kPastKey) ? kPastKey : kQ), 4);
      return node.set_unknown_dims(3, dtype, 4);
    }

    float_dtype(node, {kQ, kPastKey, kPastValue});
    check_indices(node, kLastPositions, "seqlens_k");
    node.require(equal(sym::product(node.shape(kLastPositions)), q.batch),
                 "seqlens_k must have an entry for each item of the batch");
    const Expr total = layout::int_input(node, kTotalLength, "total_sequence_length");
    node.require(less_equal(q.length, total), "total_sequence_length must count the new tokens");
    k.length = max(cached_length(node, kPastKey, k, k), total);
    require_shape(node, kSinks, {heads_}, "head_sink must have an entry for each head");
    if (node.has_input(kScoreBias)) {
      const Shape bias = node.shape(kScoreBias, 4);
      require_broadcast(node, bias, {q.batch, heads_, q.length, bias[3]},
                        "attention_bias must broadcast to the scores");
      node.require(less_equal(total, bias[3]), "attention_bias must cover total_sequence_length keys");
    }
    if (node.attributes().get_flag("do_rotary")) check_rotation(node, q);
    for (const size_t output : {1, 2}) node.set_output(output, dtype, k.split());
  }

  bool lower(Builder& builder) const override {
    const Steps steps(builder);
    const Shape x = steps.shape(steps.input(kQ));
    const Expr total = elements_of(builder.type(steps.input(kTotalLength)))->front().numerator;
    const Expr cached = steps.has_input(kPastKey) ? steps.shape(steps.input(kPastKey))[2] : 0;
    const ValueId last = steps.reshape(steps.cast(steps.input(kLastPositions), DType::int64), {x[0]});
    const ValueId past = steps("lamina.PastLengths", {last, builder.ints(Shape{x[1], total, cached})});
    const ValueId positions = steps.plus(steps.reshape(past, {x[0], 1}), steps.range(x[1]));

    const ValueId angles =
        rotated_ > 0 && steps.has_input(kPositions) ? given_positions(steps, equal(x[1], total)) : positions;
    const auto rotated = [&](ValueId value) {
      if (rotated_ == 0) return value;

      return steps.cast(
          rotate(steps, value, 2, {steps.input(kCos), steps.input(kSin), angles, rotated_, interleaved_}),
          steps.dtype(value));
    };
    const auto extended = [&](Input cache, ValueId value) {
      const ValueId added = steps.swap_heads(value);
      const ValueId before = steps.has_input(cache) ? steps.input(cache) : steps.narrow(added, 2, 0, 0);
      const ValueId present =
          steps("lamina.ExtendCache", {before, added, past, steps.integer(max(cached, total))});
      steps.set_output(cache == kPastKey ? 1 : 2, present);
      return steps.narrow(present, 2, 0, total);
    };
    AttentionForm form = form_;
    form.q = steps.swap_heads(rotated(heads_of(steps, kQ)));
    form.k = extended(kPastKey, rotated(heads_of(steps, kK)));
    form.v = extended(kPastValue, heads_of(steps, kV));
    bound_keys(steps, form, steps.reshape(positions, {x[0], 1, x[1], 1}),
               steps.reshape(last, {x[0], 1, 1, 1}));
    if (steps.has_input(kScoreBias)) form.masks.push_back(steps.narrow(steps.input(kScoreBias), 3, 0, total));
    form.sinks = steps.input(kSinks);
    if (form.sinks == kNoValue && is_smooth_) form.sinks = steps.expand(steps.number(0), {heads_});
    steps.set_output(0, steps.flatten_heads(attend(steps, form).result));
    return true;
  }

 private:
  void read_attributes(const Inference& node) {
    const Attributes& attributes = node.attributes();
    heads_ = count_attribute(node, "num_heads");
    key_heads_ = count_attribute(node, "kv_num_heads");
    form_.scale = nonzero_scale(attributes);
    form_.softcap = attributes.get_float("softcap", 0);
    is_causal_ = attributes.get_flag("causal", true);
    interleaved_ = attributes.get_flag("rotary_interleaved");
    // Exporters write -1 for "no".
    is_smooth_ = attributes.get_int("smooth_softmax", 0) == 1;
    window_ = attributes.get_int("local_window_size", -1);
    if (window_ != -1 && (window_ < 1 || !is_causal_))
      fail<ModelError>("'local_window_size' is {}, but must be -1, or positive in a causal attention",
                       window_);
  }

  /// Returns whether the node has none of them.
  static bool refuse_other_forms(Inference& node) {
    const Attributes& attributes = node.attributes();
    bool is_plain = true;
    const auto refuse = [&](bool occurs, std::string_view what) {
      node.runs_only_if(!occurs, what);
      is_plain = is_plain && !occurs;
    };
    refuse(node.has_input(kKeyScale) || node.has_input(kValueScale) ||
               attributes.get_string("k_quant_type", "NONE") != "NONE" ||
               attributes.get_string("v_quant_type", "NONE") != "NONE",
           "a quantised cache");
    refuse(attributes.get_flag("sliding_window_cache"), "sliding_window_cache");
    refuse(node.has_input(kQueryNorm) || node.has_input(kKeyNorm), "q_norm_weight or k_norm_weight");
    refuse(node.has_input(kQueryLengths), "query_seqlens");
    refuse(node.has_output(3), "the output output_qk");
    return is_plain;
  }

  void check_rotation(Inference& node, const HeadShape& q) {
    const Shape table = node.shape(kCos, 2);
    if (!node.has_input(kSin)) fail<ModelError>("do_rotary needs cos_cache and sin_cache");
    require_shape(node, kSin, table, "cos_cache and sin_cache must have one shape");
    rotated_ = checked_mul(2, static_dim(node, kCos, 1));
    node.require(logical_and(sym::less(0, rotated_), less_equal(rotated_, q.size)),
                 "the rotated pairs must fit in a head");
    check_indices(node, kPositions, "position_ids");
    require_shape(node, kPositions, {q.batch, q.length}, "position_ids must be [batch, queries]");
    if (node.has_input(kPositions))
      node.require(less(0, q.batch * q.length), "position_ids must not be empty");
  }

  /// A prompt counts on from the very first of the position_ids, and ignores the others.
  static ValueId given_positions(const Steps& steps, Expr is_prompt) {
    const ValueId given = steps.cast(steps.input(kPositions), DType::int64);
    const ValueId first = steps.narrow(steps.narrow(given, 0, 0, 1), 1, 0, 1);
    const ValueId counted = steps.plus(first, steps.range(steps.shape(given)[1]));
    return steps("Where", {steps.cast(steps.integer(is_prompt), DType::boolean), counted, given});
  }

  /// Q, K or V as [batch, length, heads, size].
  ValueId heads_of(const Steps& steps, Input part) const {
    const int64_t count = part == kQ ? heads_ : key_heads_;
    if (steps.has_input(kK)) return steps.unflatten_heads(steps.input(part), count);
    const int64_t first = part == kQ ? 0 : part == kK ? heads_ : heads_ + key_heads_;
    return steps.narrow(steps.unflatten_heads(steps.input(kQ), heads_ + 2 * key_heads_), 2, first, count);
  }

  void bound_keys(const Steps& steps, AttentionForm& form, ValueId positions, ValueId last) const {
    form.key_end = steps.plus(is_causal_ ? steps("Min", {positions, last}) : last, steps.integer(1));
    if (window_ > 0) form.key_begin = steps("Sub", {form.key_end, steps.integer(window_)});
  }

  AttentionForm form_;
  int64_t heads_ = 0;
  int64_t key_heads_ = 0;
  int64_t window_ = -1;  ///< How many keys a query sees, its own included.
  int64_t rotated_ = 0;
  bool interleaved_ = false;
  bool is_causal_ = true;
  bool is_smooth_ = false;
};

}  // namespace

void register_group_query_attention(Registry& registry) {
  registry.add<GroupQueryAttention>("com.microsoft.GroupQueryAttention", {1, kInputCount, 4});
  registry.add<PastLengths>("lamina.PastLengths", {2, 2});
}

}  // namespace lamina::ops::transformer
