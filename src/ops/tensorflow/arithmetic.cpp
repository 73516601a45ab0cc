// Elementwise arithmetic, comparisons, logic and conversions.

#include "ops/dtype_attribute.h"
#include "ops/math/checks.h"
#include "ops/tensorflow/terms.h"

namespace lamina::ops::tensorflow {
namespace {

/// An operator that only has another name.
struct Synonym {
  std::string_view name;
  int inputs;
  std::string_view op = name;
};

constexpr Synonym kSynonyms[] = {
    {"Abs", 1},
    {"Acos", 1},
    {"Acosh", 1},
    {"Add", 2},
    {"AddV2", 2, "Add"},
    {"Asin", 1},
    {"Asinh", 1},
    {"Atan", 1},
    {"Atan2", 2, "lamina.Atan2"},
    {"Atanh", 1},
    {"BitwiseAnd", 2},
    {"BitwiseOr", 2},
    {"BitwiseXor", 2},
    {"Ceil", 1},
    {"Cos", 1},
    {"Cosh", 1},
    {"Div", 2},
    {"Elu", 1},
    {"Erf", 1},
    {"Erfc", 1, "lamina.Erfc"},
    {"Exp", 1},
    {"Expm1", 1, "lamina.Expm1"},
    {"Floor", 1},
    {"FloorMod", 2, "Mod"},
    {"Greater", 2},
    {"GreaterEqual", 2, "GreaterOrEqual"},
    {"Inv", 1, "Reciprocal"},
    {"Invert", 1, "BitwiseNot"},
    {"IsInf", 1},
    {"IsNan", 1, "IsNaN"},
    {"Less", 2},
    {"LessEqual", 2, "LessOrEqual"},
    {"Lgamma", 1, "lamina.Lgamma"},
    {"Log", 1},
    {"Log1p", 1, "lamina.Log1p"},
    {"LogSoftmax", 1},
    {"LogicalAnd", 2, "And"},
    {"LogicalNot", 1, "Not"},
    {"LogicalOr", 2, "Or"},
    {"MatrixDeterminant", 1, "Det"},
    {"Maximum", 2, "Max"},
    {"Minimum", 2, "Min"},
    {"Mul", 2},
    {"Neg", 1},
    {"RealDiv", 2, "Div"},
    {"Reciprocal", 1},
    {"Relu", 1},
    {"Rint", 1, "Round"},
    {"SelectV2", 3, "Where"},
    {"Selu", 1},
    {"Sigmoid", 1},
    {"Sign", 1},
    {"Sin", 1},
    {"Sinh", 1},
    {"Softmax", 1},
    {"Softplus", 1},
    {"Softsign", 1},
    {"Sqrt", 1},
    {"Sub", 2},
    {"Tan", 1},
    {"Tanh", 1},
};

void apply_synonym(Expander& x) {
  const std::string_view name = std::string_view(x.node().op).substr(std::string_view("tf.").size());
  ValueIds inputs;
  for (size_t index = 0; index < x.input_count(); ++index) inputs.push_back(x.input(index));
  for (const Synonym& synonym : kSynonyms) {
    if (synonym.name == name) x.set_output(0, x(std::string(synonym.op), inputs));
  }
}

void add_all(Expander& x) {
  Term sum = term(x, 0);
  for (size_t index = 1; index < x.input_count(); ++index) {
    require_same_dims(x, term(x, 0).shape(), term(x, index).shape(), "the inputs must have one shape");
    sum = sum + term(x, index);
  }
  sum.set_output();
}

Term squared(const Term& a) { return a * a; }

void floor_divide(Expander& x) {
  const Term a = term(x, 0);
  (is_float(a.dtype()) ? (a / term(x, 1)).apply("Floor") : a.apply("lamina.FloorDiv", term(x, 1)))
      .set_output();
}

void truncate_divide(Expander& x) {
  const Term quotient = term(x, 0) / term(x, 1);
  if (!is_float(quotient.dtype())) return quotient.set_output();
  quotient.apply("Floor").unless(quotient < 0, quotient.apply("Ceil")).set_output();
}

void truncated_remainder(Expander& x) {
  term(x, 0).apply("Mod", term(x, 1), {{"fmod", int64_t{1}}}).set_output();
}

/// The result is 0 where that input is, even if the formula gives NaN.
void zero_with_input(Expander& x, size_t input, const Term& formula) {
  formula.unless(term(x, input).equals(0), 0).set_output();
}

void power(Expander& x) {
  Term exponent = term(x, 1);
  if (is_integer(exponent.dtype()))
    exponent = exponent.checked(exponent >= 0, "an integer's exponent must not be negative");
  term(x, 0).apply("Pow", exponent).set_output();
}

void round_to_even(Expander& x) {
  const Term a = term(x, 0);
  (is_integer(a.dtype()) ? a : a.apply("Round")).set_output();
}

/// The count is clamped to the width of the type.
void shift(Expander& x, const char* direction) {
  const Term count = term(x, 1).at_least(0).at_most(static_cast<double>(8 * size_of(term(x, 0).dtype()) - 1));
  term(x, 0).apply("BitShift", count, {{"direction", direction}}).set_output();
}

/// Shapes that do not broadcast may count as unequal. That is followed where they never do.
Term equality(Expander& x) {
  const Term a = term(x, 0);
  const Term b = term(x, 1);
  if (x.attributes().get_flag("incompatible_shape_error", true) || !x.type(a.id()).shape ||
      !x.type(b.id()).shape)
    return a.equals(b);
  const Shape left = a.shape();
  const Shape right = b.shape();
  for (size_t back = 1; back <= std::min(left.size(), right.size()); ++back) {
    if (sym::refuted(sym::broadcastable(left[left.size() - back], right[right.size() - back])))
      return {x, x.number(DType::boolean, 0)};
  }
  return a.equals(b);
}

void approximately_equal(Expander& x) {
  require_same_dims(x, term(x, 0).shape(), term(x, 1).shape(), "the inputs must have one shape");
  ((term(x, 0) - term(x, 1)).apply("Abs") <= x.attributes().get_float("tolerance", 1e-5f)).set_output();
}

/// The condition is a scalar, or has an element for each row, or for each element.
void select_rows(Expander& x) {
  const Term condition = term(x, 0);
  Shape rows = term(x, 1).shape();
  const int rank = static_cast<int>(rows.size());
  require_same_dims(x, rows, term(x, 2).shape(), "the two choices must have one shape");
  if (condition.rank() <= std::min(rank, 1)) rows.resize(condition.shape().size());
  require_same_dims(x, condition.shape(), rows, "the condition must match the choices, or their first dim");
  term(x, 2).unless(rows.empty() ? condition : condition.padded_to(rank), term(x, 1)).set_output();
}

/// The lower bound wins, unlike Clip's.
void clip_by_value(Expander& x) {
  const Term a = term(x, 0);
  const Term low = term(x, 1);
  const Term high = term(x, 2);
  for (const Term& bound : {low, high}) {
    if (bound.rank() > 0)
      require_same_dims(x, bound.shape(), a.shape(), "a bound must be a scalar or match the input");
  }
  const Tensor lowest = x.type(low.id()).constant;
  const Tensor highest = x.type(high.id()).constant;
  if (is_float(a.dtype()) && lowest && highest && low.rank() + high.rank() == 0 &&
      to_doubles(lowest)[0] <= to_doubles(highest)[0])
    return x.set_output(0, x("Clip", {a.id(), low.id(), high.id()}));
  a.at_most(high).at_least(low).set_output();
}

void relu6(Expander& x) {
  const Term a = term(x, 0);
  x.set_output(0, x("Clip", {a.id(), a.number(0).id(), a.number(6).id()}));
}

void check_numerics(Expander& x) {
  const Term a = term(x, 0);
  check_domain(a.dtype(), Domain::floats);
  a.checked(a.is_finite(),
            text("{}: the tensor has NaN or infinite values", x.attributes().get_string("message", "")))
      .set_output();
}

void convert(Expander& x) {
  const Term a = term(x, 0);
  const DType to = dtype_attribute(x.attributes(), "DstT");
  if (x.attributes().get_flag("Truncate") && is_float(to) && is_float(a.dtype()))
    x.runs_only_if(to == a.dtype() || size_of(to) > size_of(a.dtype()), "a Cast that truncates floats");
  a.cast(to).set_output();
}

DType unsigned_like(DType dtype) {
  const int64_t size = size_of(dtype);
  return size == 1 ? DType::uint8 : size == 2 ? DType::uint16 : size == 4 ? DType::uint32 : DType::uint64;
}

Term reinterpreted(const Term& a, DType to) {
  return a.dtype() == to ? a : a.apply("BitCast", {{"to", static_cast<int64_t>(to)}});
}

/// Between sizes, the last axis holds the parts of the wider type, the lowest first.
void reinterpret(Expander& x) {
  const DType from = term(x, 0).dtype();
  const DType to = dtype_attribute(x.attributes(), "type");
  if (size_of(from) == size_of(to)) return reinterpreted(term(x, 0), to).set_output();
  const int64_t part = std::min(size_of(from), size_of(to));
  const int64_t parts = std::max(size_of(from), size_of(to)) / part;
  const Term offsets = iota_term(x, parts) * static_cast<double>(8 * part);
  const auto shifted = [&](const Term& bits, const char* direction) {
    return bits.apply("BitShift", offsets.cast(bits.dtype()), {{"direction", direction}});
  };
  const Term bits = reinterpreted(term(x, 0), unsigned_like(from));
  if (part == size_of(to))
    return reinterpreted(shifted(bits.padded_to(bits.rank() + 1), "RIGHT").cast(unsigned_like(to)), to)
        .set_output();
  x.require(bits.rank() == 0 ? Expr(0) : sym::equal(bits.shape().back(), parts),
            text("the last dim must be {}, to make one {}", parts, name_of(to)));
  reinterpreted(shifted(bits.cast(unsigned_like(to)), "LEFT").reduce("ReduceSum", {-1}), to).set_output();
}

void count_bits(Expander& x) {
  const DType dtype = check_domain(term(x, 0).dtype(), Domain::integers);
  const Term a = term(x, 0).padded_to(term(x, 0).rank() + 1);
  const Term shifted =
      a.apply("BitShift", iota_term(x, 8 * size_of(dtype)).cast(dtype), {{"direction", "RIGHT"}});
  shifted.apply("BitwiseAnd", 1).cast(DType::uint8).reduce("ReduceSum", {-1}).set_output();
}

constexpr NamedRecipe kRecipes[] = {
    {"AccumulateNV2", {1, Arity::kMany}, add_all},
    {"AddN", {1, Arity::kMany}, add_all},
    {"ApproximateEqual", {2, 2}, approximately_equal},
    {"Bitcast", {1, 1}, reinterpret},
    {"Cast", {1, 1}, convert},
    {"CheckNumerics", {1, 1}, check_numerics},
    {"CheckNumericsV2", {1, 1}, check_numerics},
    {"ClipByValue", {3, 3}, clip_by_value},
    {"DivNoNan", {2, 2}, [](Expander& x) { zero_with_input(x, 1, term(x, 0) / term(x, 1)); }},
    {"Equal", {2, 2}, [](Expander& x) { equality(x).set_output(); }},
    {"FloorDiv", {2, 2}, floor_divide},
    {"IsFinite",
     {1, 1},
     [](Expander& x) {
       check_domain(term(x, 0).dtype(), Domain::floats);
       term(x, 0).is_finite().set_output();
     }},
    {"LeakyRelu",
     {1, 1},
     [](Expander& x) {
       term(x, 0).apply("LeakyRelu", {{"alpha", x.attributes().get_float("alpha", 0.2f)}}).set_output();
     }},
    {"LeftShift", {2, 2}, [](Expander& x) { shift(x, "LEFT"); }},
    {"Mod", {2, 2}, truncated_remainder},
    {"MulNoNan", {2, 2}, [](Expander& x) { zero_with_input(x, 1, term(x, 0) * term(x, 1)); }},
    {"NotEqual", {2, 2}, [](Expander& x) { (!equality(x)).set_output(); }},
    {"PopulationCount", {1, 1}, count_bits},
    {"Pow", {2, 2}, power},
    {"Relu6", {1, 1}, relu6},
    {"RightShift", {2, 2}, [](Expander& x) { shift(x, "RIGHT"); }},
    {"Round", {1, 1}, round_to_even},
    {"Rsqrt", {1, 1}, [](Expander& x) { term(x, 0).apply("Sqrt").apply("Reciprocal").set_output(); }},
    {"Select", {3, 3}, select_rows},
    {"Square", {1, 1}, [](Expander& x) { squared(term(x, 0)).set_output(); }},
    {"SquaredDifference", {2, 2}, [](Expander& x) { squared(term(x, 0) - term(x, 1)).set_output(); }},
    {"TruncateDiv", {2, 2}, truncate_divide},
    {"TruncateMod", {2, 2}, truncated_remainder},
    {"Xdivy", {2, 2}, [](Expander& x) { zero_with_input(x, 0, term(x, 0) / term(x, 1)); }},
    {"Xlog1py",
     {2, 2},
     [](Expander& x) { zero_with_input(x, 0, term(x, 0) * term(x, 1).apply("lamina.Log1p")); }},
    {"Xlogy", {2, 2}, [](Expander& x) { zero_with_input(x, 0, term(x, 0) * term(x, 1).apply("Log")); }},
};

}  // namespace

void register_arithmetic(Registry& registry) {
  for (const Synonym& synonym : kSynonyms)
    registry.add<Expansion>(text("tf.{}", synonym.name), {synonym.inputs, synonym.inputs}, &apply_synonym);
  add_named_recipes(registry, kRecipes);
}

}  // namespace lamina::ops::tensorflow
