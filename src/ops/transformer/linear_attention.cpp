// LinearAttention, and the recurrence that it is lowered to.

#include "kernels/attention/linear_attention.h"

#include <cmath>

#include "ops/layout/rules.h"
#include "ops/transformer/attend.h"
#include "ops/transformer/checks.h"
#include "ops/transformer/families.h"

namespace lamina::ops::transformer {
namespace {

enum Input : std::uint8_t { kQ, kK, kV, kPast, kDecay, kBeta, kInputCount };

class LinearAttention final : public Operator {
 public:
  void infer(Inference& node) override {
    const DType dtype = float_dtype(node, {kQ, kK, kV, kDecay, kBeta});
    const DType state_dtype = node.has_input(kPast) ? float_dtype(node, {kPast}) : dtype;
    for (const DType each : {dtype, state_dtype}) runs_in_float32(node, each);
    check_rule(node);
    heads_ = count_attribute(node, "q_num_heads");
    key_heads_ = count_attribute(node, "kv_num_heads");
    const HeadShape q = merged_heads(node, kQ, heads_);
    const HeadShape k = merged_heads(node, kK, key_heads_);
    const HeadShape v = merged_heads(node, kV, key_heads_);
    require_attention(node, q, k, v);
    node.require(equal(q.length, k.length), "there must be a key for each query");
    node.require(less(0, k.size), "the keys must not be empty");

    const Shape state{q.batch, key_heads_, k.size, v.size};
    require_shape(node, kPast, state, "past_state must be [batch, kv_num_heads, key size, value size]");
    const auto require_gate = [&](Input input, Expr other_width, std::string_view why) {
      if (!node.has_input(input)) return;
      const Expr width = node.shape(input, 3)[2];
      require_shape(node, input, {q.batch, q.length, width}, why);
      node.require(logical_or(equal(width, key_heads_), equal(width, other_width)), why);
    };
    require_gate(kDecay, key_heads_ * k.size,
                 "decay must have, for each token, an entry for each head or each element of a key");
    require_gate(kBeta, 1, "beta must have, for each token, one entry or one for each head");
    node.set_output(0, dtype, {q.batch, q.length, heads_ * v.size});
    node.set_output(1, state_dtype, state);
  }

  bool lower(Builder& builder) const override {
    const Steps steps(builder);
    const ValueId k = steps.unflatten_heads(steps.real_input(kK), key_heads_);
    const Shape keys = steps.shape(k);
    const ValueId decay = steps.has_input(kDecay) ? steps("Exp", {steps.real_input(kDecay)}) : kNoValue;
    const ValueIds outputs = builder.add_node(
        "lamina.LinearRecurrence",
        {steps.reshape(steps.real_input(kQ), {keys[0], keys[1], key_heads_, heads_ / key_heads_, keys[3]}), k,
         steps.unflatten_heads(steps.real_input(kV), key_heads_), steps.real_input(kPast),
         steps.expand(steps.unflatten_heads(decay, key_heads_), keys),
         steps.expand(steps.real_input(kBeta), {keys[0], keys[1], key_heads_})},
        {{"scale", builder.node().attributes.get_float("scale", 0)}}, 2);
    steps.set_output(0, steps.reshape(outputs[1], {keys[0], keys[1], heads_ * steps.shape(outputs[1])[4]}));
    steps.set_output(1, outputs[0]);
    return true;
  }

 private:
  static void check_rule(const Inference& node) {
    enum class Rule : std::uint8_t { gated_delta, gated, delta, linear };
    const auto rule =
        layout::choice<Rule>(node.attributes(), "update_rule", {"gated_delta", "gated", "delta", "linear"});
    const auto check = [&](Input input, std::string_view name, Rule user) {
      const bool is_needed = rule == Rule::gated_delta || rule == user;
      if (node.has_input(input) == is_needed) return;
      fail<ModelError>("the update rule '{}' {} the input '{}'",
                       node.attributes().get_string("update_rule", "gated_delta"),
                       is_needed ? "needs" : "does not take", name);
    };
    check(kDecay, "decay", Rule::gated);
    check(kBeta, "beta", Rule::delta);
  }

  int64_t heads_ = 0;
  int64_t key_heads_ = 0;
};

/// lamina.LinearRecurrence has the operands of kernels::LinearAttention. The state is its first output,
/// because that has elements even when there are no steps.
class LinearRecurrence final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    const DType dtype = node.common_dtype(0, kInputCount);
    node.runs_only_on(dtype, {DType::float32});
    scale_ = nonzero_scale(node.attributes());
    const Shape q = node.shape(kQ, 5);
    const Expr columns = node.shape(kV, 4)[3];
    const Shape state{q[0], q[2], q[4], columns};
    constexpr std::string_view kWhy = "the operands of a recurrence must agree";
    for (const Input input : {kK, kDecay}) require_shape(node, input, {q[0], q[1], q[2], q[4]}, kWhy);
    require_shape(node, kV, {q[0], q[1], q[2], columns}, kWhy);
    require_shape(node, kBeta, {q[0], q[1], q[2]}, kWhy);
    require_shape(node, kPast, state, kWhy);
    node.require(less(0, q[4]), "the keys must not be empty");
    node.set_output(0, dtype, state);
    node.set_output(1, dtype, {q[0], q[1], q[2], q[3], columns});
  }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    map.keep_whole(2);
    const auto follow = [](std::span<AxisUse> uses, size_t head_axis, bool has_columns) {
      uses[0] = AxisUse::same(0);
      uses[head_axis] = AxisUse::same(1);
      if (has_columns) uses.back() = AxisUse::same(3);
    };
    for (size_t input = 0; input < operands.inputs.size(); ++input) {
      if (operands.has_input(input))
        follow(map.input(input), input == kPast ? 1 : 2, input == kV || input == kPast);
    }
    if (operands.has_output(1)) follow(map.output(1), 2, true);
  }

  Work work(const Operands& operands, BoxSpan box) const override {
    const DimSpan q = operands.inputs[kQ].shape;
    const double updates = static_cast<double>(volume(box)) * static_cast<double>(q[1]);
    const double passes = static_cast<double>(q[3]) + (operands.has_input(kBeta) ? 2.5 : 1.5);
    return {.flops = 2 * passes * updates,
            .cycles = passes * updates / 10 + 2 * static_cast<double>(volume(box)),
            .scratch_bytes = kernels::linear_attention_scratch_bytes(q[4]),
            .splits = {{0}, {1}, {3, kernels::kStateColumns}}};
  }

  void run(const Call& call) const override {
    const auto input = [&](Input index) { return call.has_input(index) ? call.inputs[index] : View{}; };
    const float scale = scale_.value_or(1 / std::sqrt(static_cast<float>(input(kK).shape[3])));
    kernels::attend_linearly({input(kQ), input(kK), input(kV), input(kPast), input(kDecay), input(kBeta),
                              call.outputs[0], call.has_output(1) ? call.outputs[1] : View{}, scale},
                             call.box, call.scratch);
  }

 private:
  std::optional<float> scale_;
};

}  // namespace

void register_linear_attention(Registry& registry) {
  registry.add<LinearAttention>("LinearAttention", {3, kInputCount, 2});
  registry.add<LinearRecurrence>("lamina.LinearRecurrence", {3, kInputCount, 2});
}

}  // namespace lamina::ops::transformer
