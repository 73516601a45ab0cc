// lamina.Attention: softmax(masked(scale * Q K')) V.
//
// Inputs
//   0   Q       [batch..., heads, queries, size]
//   1   K       [batch..., key heads, keys, size]
//   2   V       [batch..., value heads, keys, value size]
//   3   offset  optional, one int64. It makes the attention causal: query i sees the keys up to i + offset.
//   4-7 masks   float32 or bool, applied to the scores in order; or int64, a bound on the keys of each row
//   8   sinks   optional, [heads]: the score of one more key, whose value is zero
// The batch axes of K and V, and the masks, broadcast to Q's. Their numbers of heads divide Q's.
//
// Attributes
//   scale           by default 1 / sqrt(size)
//   mask_values     for each mask: a float mask's factor (by default 1), or the score that a boolean mask
//                   puts in place of those that it hides (by default minus infinity)
//   mask_hides      for each mask: the value of a boolean mask that hides a score (by default 0). With 0 a
//                   bound is the end of the visible keys, and with 1 their start
//   softcap         if positive, a score becomes softcap * tanh(score / softcap), before the masks
//   zero_nan_rows   gives zeros where the softmax is NaN, as it is for a row of minus infinities
//   zero_hidden_rows  gives zeros for those rows alone
//
// The output is [batch..., queries, heads, value size], so that merging the heads is a view.

#include "kernels/attention/attention.h"

#include <cmath>

#include "kernels/attention/running_softmax.h"
#include "ops/dense/families.h"
#include "ops/inference.h"

namespace lamina::ops {
namespace {

using kernels::MaskRule;

constexpr size_t kOffset = 3;
constexpr size_t kFirstMask = 4;
constexpr size_t kSinks = kFirstMask + kernels::kMaxScoreMasks;

/// Requires that all but the last `skipped` axes of an input broadcast to those of `target`.
void require_broadcast(Inference& node, size_t input, const Shape& target, size_t skipped) {
  const Shape& shape = node.shape(input);
  if (shape.size() > target.size() || shape.size() < skipped) {
    fail<ModelError>("input {} must have from {} to {} axes, but its shape is {}", input, skipped,
                     target.size(), shape_text(shape));
  }
  for (size_t axis = 0; axis + skipped < shape.size(); ++axis) {
    const Expr wanted = target[axis + target.size() - shape.size()];
    node.require(logical_or(equal(shape[axis], 1), equal(shape[axis], wanted)),
                 "keys, values and masks must broadcast to the queries");
  }
}

class Attention final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    const DType dtype = node.common_dtype(0, 3);
    node.runs_only_on(dtype, {DType::float32});
    const Shape& q = node.shape(0);
    if (q.size() < 3) fail<ModelError>("Q needs at least 3 axes, but its shape is {}", shape_text(q));
    const auto dim = [&](size_t input, int from_end) {
      return node.shape(input)[node.rank(input) - from_end];
    };
    for (const size_t input : {1, 2}) {
      require_broadcast(node, input, q, 3);
      const Expr heads = dim(input, 3);
      const Expr divides = logical_and(less(0, heads), equal(mod(dim(0, 3), max(heads, 1)), 0));
      node.require(logical_or(equal(heads, dim(0, 3)), divides),
                   "the heads of K and V must divide those of Q");
    }
    node.require(equal(dim(0, 1), dim(1, 1)), "queries and keys must have the same size");
    node.require(equal(dim(1, 2), dim(2, 2)), "there must be a value for each key");

    Shape shape = q;
    shape.back() = dim(1, 2);
    read_masks(node, shape);
    if (node.has_input(kOffset)) {
      const std::vector<Expr> offset = node.ints(kOffset);
      if (offset.size() != 1) fail<ModelError>("the offset must be one number, but has {}", offset.size());
      node.add_param(offset[0]);
    }
    if (node.attributes().has("scale")) scale_ = node.attributes().get_float("scale", 1);
    zeroes_nan_rows_ = node.attributes().get_flag("zero_nan_rows");
    zeroes_hidden_rows_ = node.attributes().get_flag("zero_hidden_rows");
    softcap_ = node.attributes().get_float("softcap", 0);
    if (node.has_input(kSinks)) {
      node.runs_only_on(node.dtype(kSinks), {DType::float32});
      node.require(equal(node.shape(kSinks, 1)[0], dim(0, 3)), "there must be a sink for each head");
    }

    shape.back() = dim(2, 1);
    std::swap(shape[q.size() - 3], shape[q.size() - 2]);
    node.set_output(0, dtype, std::move(shape));
  }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    const View& y = operands.outputs[0];
    const int query_axis = y.rank() - 3;
    const int head_axis = y.rank() - 2;
    map.keep_whole(y.rank() - 1);
    if (operands.has_input(kSinks)) map.input(kSinks)[0] = AxisUse::same(head_axis);
    for (size_t input = 0; input < operands.inputs.size(); ++input) {
      const View& view = operands.inputs[input];
      const bool has_key_rows = input == 1 || input == 2;
      for (int axis = 0; axis < view.rank() - (has_key_rows ? 2 : 1); ++axis) {
        if (view.shape[axis] == 1) continue;
        const int place = axis + y.rank() - view.rank();
        const int target = place == query_axis ? head_axis : place == head_axis ? query_axis : place;
        const int64_t sharing = y.shape[target] / view.shape[axis];
        map.input(input)[axis] =
            sharing == 1 ? AxisUse::same(target) : AxisUse::window(target, 1, 0, 0, sharing);
      }
    }
  }

  Layout layout(const Operands& operands) const override {
    Layout layout{.unit_output = operands.outputs[0].rank() - 1};
    for (const View& input : operands.inputs) {
      layout.unit_inputs.push_back(input.rank() > 0 ? input.rank() - 1 : Layout::kAny);
    }
    if (!kernels::has_few_rows(attention(operands))) layout.unit_inputs[1] = Layout::kAny;
    layout.unit_inputs[2] = Layout::kAny;
    return layout;
  }

  Work work(const Operands& operands, BoxSpan box) const override {
    const kernels::Attention operation = attention(operands);
    const kernels::AttentionCost cost = kernels::attention_cost(operation, box);
    Work work{cost.flops, cost.cycles, cost.scratch_bytes};
    // Cuts that leave the pieces no keys in common come first.
    const int query_axis = static_cast<int>(box.size()) - 3;
    for (int axis = 0; axis < query_axis; ++axis) work.splits.push_back({axis});
    work.splits.push_back({query_axis + 1, kernels::heads_per_group(operation)});
    work.splits.push_back({query_axis, kernels::kScoreRows});
    return work;
  }

  void run(const Call& call) const override { kernels::attend(attention(call), call.box, call.scratch); }

 private:
  void read_masks(Inference& node, const Shape& scores) {
    size_t count = kernels::kMaxScoreMasks;
    while (count > 0 && !node.has_input(kFirstMask + count - 1)) --count;
    const std::vector<float> values = node.attributes().get_floats("mask_values");
    const std::vector<int64_t> hides = node.attributes().get_ints("mask_hides");
    for (const size_t given : {values.size(), hides.size()}) {
      if (given != 0 && given != count) {
        fail<ModelError>("mask_values and mask_hides need {} entries, one for each mask, but one has {}",
                         count, given);
      }
    }
    for (size_t index = 0; index < count; ++index) {
      require_broadcast(node, kFirstMask + index, scores, 0);
      const DType dtype = node.dtype(kFirstMask + index);
      node.runs_only_on(dtype, {DType::float32, DType::boolean, DType::int64});
      MaskRule rule;
      if (dtype == DType::boolean) {
        rule = {hides.empty() || hides[index] == 0 ? MaskRule::Kind::keep : MaskRule::Kind::drop,
                -std::numeric_limits<float>::infinity()};
      } else if (dtype == DType::int64) {
        const Shape& shape = node.shape(kFirstMask + index);
        if (!shape.empty()) node.require(equal(shape.back(), 1), "a row has only one bound on its keys");
        rule.kind = hides.empty() || hides[index] == 0 ? MaskRule::Kind::end : MaskRule::Kind::begin;
      }
      if (!values.empty()) rule.value = values[index];
      mask_rules_.push_back(rule);
    }
  }

  kernels::Attention attention(const Operands& operands) const {
    const std::span<const View> inputs = operands.inputs;
    const auto size = static_cast<float>(std::max<int64_t>(inputs[0].shape.back(), 1));
    return {.q = inputs[0],
            .k = inputs[1],
            .v = inputs[2],
            .y = operands.outputs[0],
            .scale = scale_ ? *scale_ : 1 / std::sqrt(size),
            .masks = inputs.subspan(std::min(kFirstMask, inputs.size()), mask_rules_.size()),
            .mask_rules = mask_rules_,
            .causal_offset = operands.params.empty() ? std::nullopt : std::optional(operands.params[0]),
            .zeroes_nan_rows = zeroes_nan_rows_,
            .zeroes_hidden_rows = zeroes_hidden_rows_,
            .softcap = softcap_,
            .sinks = operands.has_input(kSinks) ? inputs[kSinks] : View{}};
  }

  std::optional<float> scale_;
  std::vector<MaskRule> mask_rules_;
  float softcap_ = 0;
  bool zeroes_nan_rows_ = false;
  bool zeroes_hidden_rows_ = false;
};

}  // namespace

void register_attention(Registry& registry) { registry.add<Attention>("lamina.Attention", {3, kSinks + 1}); }

}  // namespace lamina::ops
