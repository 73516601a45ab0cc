// Floats rounded to the levels of a quantised type. The steps are in TensorFlow's order, which decides ties.

#include <cmath>

#include "ops/math/checks.h"
#include "ops/tensorflow/terms.h"

namespace lamina::ops::tensorflow {
namespace {

Term round_half_up(const Term& a) { return (a + 0.5).apply("Floor"); }

double level_count(int64_t bits, int64_t fewest, int64_t most) {
  if (bits < fewest || bits > most)
    fail<ModelError>("'num_bits' is {}, but must be from {} to {}", bits, fewest, most);
  return std::ldexp(1, static_cast<int>(bits));
}

/// The range is first moved so that 0 is one of its levels.
Term fake_quantized(Expander& x, const Term& min, const Term& max) {
  check_domain(min.dtype(), Domain::floats);
  const Term first = min.number(x.attributes().get_flag("narrow_range") ? 1 : 0);
  const Term last = min.number(level_count(x.attributes().get_int("num_bits", 8), 2, 16) - 1);
  const Term step = (max - min) / (last - first);
  const Term scale = (last - first) / (max - min);
  const Term zero = round_half_up((first - min / step).at_least(first).at_most(last));
  const Term low = (first - zero) * step;
  const Term clamped = term(x, 0).at_most((last - zero) * step).at_least(low);
  return round_half_up((clamped - low) * scale - round_half_up(-low * scale)) * step;
}

void fake_quant_with_arguments(Expander& x) {
  const float min = x.attributes().get_float("min", -6);
  const float max = x.attributes().get_float("max", 6);
  if (!(min < max)) fail<ModelError>("'min' is {}, but must be below 'max', which is {}", min, max);
  fake_quantized(x, term(x, 0).number(min), term(x, 0).number(max)).set_output();
}

/// The bounds are scalars, or with `rank` 1, have an element for each channel.
void fake_quant_with_variables(Expander& x, int rank) {
  const Term min = ranked_term(x, 1, rank, "min");
  const Term max = ranked_term(x, 2, rank, "max");
  if (rank == 1) {
    const Shape shape = term(x, 0).shape();
    const Shape channels(1, shape[Inference::axis(-1, term(x, 0).rank())]);
    for (const Term& bound : {min, max})
      require_same_dims(x, bound.shape(), channels, "each channel needs one bound");
  }
  fake_quantized(x, min, max).unless(min.equals(0) & max.equals(0), 0).set_output();
}

/// The least and the greatest value to represent, which broadcast against the input.
std::pair<Term, Term> value_range(Expander& x, bool is_given) {
  const Term a = term(x, 0);
  const int64_t listed = x.attributes().get_int("axis", -1);
  const int axis = listed == -1 ? -1 : Inference::axis(listed, a.rank());
  if (!is_given) {
    std::vector<int64_t> others = axes_from(0, a.rank());
    std::erase(others, axis);
    return {a.reduce("ReduceMin", others, true), a.reduce("ReduceMax", others, true)};
  }
  const auto bound = [&](size_t input, std::string_view name) {
    if (x.input_count() == 1) return a.number(x.attributes().get_float(name, 0));
    if (axis < 0) return term(x, input).reshape({});
    require_same_dims(x, term(x, input).shape(), Shape(1, a.shape()[axis]), "each channel needs one bound");
    return term(x, input).padded_to(a.rank() - axis);
  };
  const Term min = bound(1, "input_min");
  const Term max = bound(2, "input_max");
  return {min.checked(min <= max, "'input_min' must not exceed 'input_max'"), max};
}

/// The scale is the largest with which both ends of the range fit.
void quantize_and_dequantize(Expander& x) {
  const Attributes& attributes = x.attributes();
  const bool is_v3 = x.input_count() == 4;
  const bool is_signed = attributes.get_flag("signed_input", true);
  const bool is_given = attributes.get_flag("range_given", is_v3);
  const std::string mode = attributes.get_string("round_mode", "HALF_TO_EVEN");
  if (mode != "HALF_TO_EVEN" && mode != "HALF_UP")
    fail<ModelError>("'round_mode' is '{}', but must be 'HALF_TO_EVEN' or 'HALF_UP'", mode);
  const int64_t bits = is_v3 ? x.fixed(integer_input(x, 3, "num_bits")) : attributes.get_int("num_bits", 8);
  const double levels = level_count(bits, 1, is_signed ? 61 : 62);

  Term a = term(x, 0);
  check_domain(a.dtype(), Domain::floats);
  const Term first = a.number(is_signed ? (attributes.get_flag("narrow_range") ? 1 : 0) - levels / 2 : 0);
  const Term last = a.number((is_signed ? levels / 2 : levels) - 1);
  const auto [min, max] = value_range(x, is_given);
  const Term unbounded = a.limit(true);
  const Term low_scale = unbounded.unless(first * min > 0, first / min);
  const Term high_scale = unbounded.unless(last * max > 0, last / max);
  const Term low_decides = low_scale < high_scale;
  const Term step = (max / last).unless(low_decides, min / first);
  if (is_given)
    a = a.at_most(max.unless(low_decides, last * step)).at_least((first * step).unless(low_decides, min));
  const Term scaled = a * low_scale.at_most(high_scale);
  ((mode == "HALF_UP" ? round_half_up(scaled) : scaled.apply("Round")) * step).set_output();
}

constexpr NamedRecipe kRecipes[] = {
    {"FakeQuantWithMinMaxArgs", {1, 1}, fake_quant_with_arguments},
    {"FakeQuantWithMinMaxVars", {3, 3}, [](Expander& x) { fake_quant_with_variables(x, 0); }},
    {"FakeQuantWithMinMaxVarsPerChannel", {3, 3}, [](Expander& x) { fake_quant_with_variables(x, 1); }},
    {"QuantizeAndDequantize", {1, 1}, quantize_and_dequantize},
    {"QuantizeAndDequantizeV2", {3, 3}, quantize_and_dequantize},
    {"QuantizeAndDequantizeV3", {4, 4}, quantize_and_dequantize},
    {"QuantizeAndDequantizeV4", {3, 3}, quantize_and_dequantize},
};

}  // namespace

void register_fake_quantization(Registry& registry) { add_named_recipes(registry, kRecipes); }

}  // namespace lamina::ops::tensorflow
