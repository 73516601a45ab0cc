#include "ops/transformer/attend.h"

#include <limits>

#include "base/error.h"

namespace lamina::ops::transformer {
namespace {

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

bool is_boolean(const Steps& steps, ValueId mask) { return steps.dtype(mask) == DType::boolean; }

ValueId fused(const Steps& steps, const AttentionForm& form) {
  constexpr size_t kSinksInput = 8;
  ValueIds inputs{steps.real(form.q), steps.real(form.k), steps.real(form.v),
                  form.causal_offset ? steps.integer(*form.causal_offset) : kNoValue};
  std::vector<int64_t> hides;
  const auto add_mask = [&](ValueId mask, bool is_begin) {
    if (mask == kNoValue) return;
    inputs.push_back(mask);
    hides.push_back(int64_t{is_begin});
  };
  for (const ValueId mask : form.masks) add_mask(is_boolean(steps, mask) ? mask : steps.real(mask), false);
  add_mask(form.key_begin, true);
  add_mask(form.key_end, false);
  LAMINA_ASSERT(inputs.size() <= kSinksInput);
  inputs.resize(kSinksInput, kNoValue);
  inputs.push_back(steps.real(form.sinks));

  Attributes attributes{
      {"mask_hides", std::move(hides)}, {"softcap", form.softcap}, {"zero_hidden_rows", int64_t{1}}};
  if (form.scale) attributes.set("scale", *form.scale);
  return steps("lamina.Attention", std::move(inputs), std::move(attributes));
}

/// The product of [batch, heads, m, n] and [batch, key heads, n, p], with no head repeated.
ValueId grouped_product(const Steps& steps, ValueId left, ValueId right) {
  const Shape a = steps.shape(left);
  const Shape b = steps.shape(right);
  if (a[1] == b[1]) return steps("MatMul", {left, right});
  const ValueId product =
      steps("MatMul", {steps.reshape(left, {a[0], b[1], floor_div(a[1], b[1]), a[2], a[3]}),
                       steps.reshape(right, {b[0], b[1], 1, b[2], b[3]})});
  return steps.reshape(product, {a[0], a[1], a[2], b[3]});
}

ValueId scaled_product(const Steps& steps, const AttentionForm& form) {
  const ValueId product =
      grouped_product(steps, steps.real(form.q), steps.transpose(steps.real(form.k), {0, 1, 3, 2}));
  if (form.scale) return steps("Mul", {product, steps.number(*form.scale)});
  return steps("Div", {product, steps("Sqrt", {steps.real(steps.integer(max(steps.shape(form.q)[3], 1)))})});
}

ValueId masked(const Steps& steps, const AttentionForm& form, ValueId scores) {
  const auto keep = [&](ValueId mask) {
    scores = steps("Where", {mask, scores, steps.number(kMinusInfinity)});
  };
  for (const ValueId mask : form.masks) {
    if (is_boolean(steps, mask)) {
      keep(mask);
    } else {
      scores = steps.plus(scores, steps.real(mask));
    }
  }
  const Expr queries = steps.shape(form.q)[2];
  const ValueId keys = steps.range(steps.shape(form.k)[2]);
  if (form.key_begin != kNoValue) keep(steps("GreaterOrEqual", {keys, form.key_begin}));
  if (form.key_end != kNoValue) keep(steps("Less", {keys, form.key_end}));
  if (form.causal_offset) {
    const ValueId last = steps.plus(steps.range(queries), steps.integer(*form.causal_offset));
    keep(steps("LessOrEqual", {keys, steps.reshape(last, {queries, 1})}));
  }
  return scores;
}

/// A softmax in passes, so that it can take in the sinks, and give zeros for a row that is all hidden.
ValueId weights_of(const Steps& steps, const AttentionForm& form, ValueId scores) {
  const ValueId last_axis = steps.builder().ints(Shape{Expr(3)});
  const ValueId sinks = steps.reshape(steps.real(form.sinks), {steps.shape(form.q)[1], 1, 1});
  const ValueId lowest =
      steps.number(steps.precision() == DType::float64 ? std::numeric_limits<double>::lowest()
                                                       : std::numeric_limits<float>::lowest());
  const ValueId shift = steps("Max", {steps("ReduceMax", {scores, last_axis}), lowest, sinks});
  const auto power = [&](ValueId value) { return steps("Exp", {steps("Sub", {value, shift})}); };
  const ValueId powers = power(scores);
  ValueId total = steps("ReduceSum", {powers, last_axis});
  if (sinks != kNoValue) total = steps.plus(total, power(sinks));
  // The largest score adds 1, so only a hidden row has less.
  return steps("Div", {powers, steps("Max", {total, steps.number(1)})});
}

Attended spelled_out(const Steps& steps, const AttentionForm& form) {
  const ValueId product = scaled_product(steps, form);
  ValueId capped = product;
  if (form.softcap > 0) {
    const ValueId cap = steps.number(form.softcap);
    capped = steps("Mul", {steps("Tanh", {steps("Div", {product, cap})}), cap});
  }
  const ValueId scores = masked(steps, form, capped);
  const ValueId weights = weights_of(steps, form, scores);
  const ValueIds stages{product, capped, scores, weights};
  return {steps.swap_heads(grouped_product(steps, weights, steps.real(form.v))),
          form.wanted_scores ? stages[static_cast<size_t>(*form.wanted_scores)] : kNoValue};
}

}  // namespace

Attended attend(const Steps& steps, const AttentionForm& form) {
  if (form.wanted_scores || steps.precision() != DType::float32 || steps.builder().is_frugal())
    return spelled_out(steps, form);
  return {fused(steps, form)};
}

std::optional<float> nonzero_scale(const Attributes& attributes) {
  const float scale = attributes.get_float("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

}  // namespace lamina::ops::transformer
