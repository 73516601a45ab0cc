#include "ops/math/values.h"

#include "ops/inference.h"
#include "ops/math/float_values.h"

namespace lamina::ops {
namespace {

using kernels::Binary;
using kernels::Unary;

constexpr int64_t kLargestExponent = 4;

/// An integer result, provided that it did not wrap. Expressions themselves are checked int64 arithmetic.
MaybeElement unwrapped(Inference& node, DType dtype, Expr value) {
  if (dtype == DType::int64) return Element{value};
  const bool is_signed = dtype == DType::int8 || dtype == DType::int16 || dtype == DType::int32;
  const int64_t bits = std::min<int64_t>(8 * size_of(dtype) - (is_signed ? 1 : 0), 63);
  const int64_t max = INT64_MAX >> (63 - bits);
  if (!stays_within(node, value, is_signed ? -max - 1 : 0, max,
                    text("a size is computed as {}", name_of(dtype)))) {
    return std::nullopt;
  }
  return Element{value};
}

MaybeElement rounded_value(Inference& node, DType dtype, const Element& x, Rounding rounding) {
  // A float's neighbouring integers are floats too.
  const std::optional<Expr> integer = to_integer(node, dtype, x, rounding);
  return integer ? MaybeElement(Element{*integer}) : std::nullopt;
}

bool is_whole(const Element& x) { return x.roundings == 0 && x.denominator == 1; }

Expr remainder(Binary op, Expr a, Expr b) {
  return op == Binary::mod ? sym::mod(a, b) : a - sym::trunc_div(a, b) * b;
}

MaybeElement power(Inference& node, DType dtype, const Element& base, const Element& exponent) {
  const Expr count = exponent.numerator;
  if (!is_whole(exponent) || !count.is_constant() || count.value() < 0 || count.value() > kLargestExponent) {
    return std::nullopt;
  }
  MaybeElement result = Element{1};
  for (int64_t i = 0; result && i < count.value(); ++i)
    result = binary_value(node, Binary::mul, dtype, *result, base);
  return result && result->roundings == 0 ? result : std::nullopt;
}

/// The operations that only compare their operands.
MaybeElement ordered(Binary op, const Element& a, const Element& b) {
  const auto terms = comparable(a, b);
  if (!terms) return std::nullopt;
  const auto [x, y] = *terms;
  switch (op) {
    case Binary::min: return Element{sym::min(x, y), a.denominator * b.denominator};
    case Binary::max: return Element{sym::max(x, y), a.denominator * b.denominator};
    case Binary::equal: return Element{sym::equal(x, y)};
    case Binary::less: return Element{sym::less(x, y)};
    case Binary::less_equal: return Element{sym::less_equal(x, y)};
    case Binary::greater: return Element{sym::less(y, x)};
    default: return Element{sym::less_equal(y, x)};
  }
}

MaybeElement float_value(Inference& node, Binary op, DType dtype, const Element& a, const Element& b) {
  switch (op) {
    case Binary::add: return float_sum(node, dtype, a, b);
    case Binary::sub: return float_sum(node, dtype, a, {-b.numerator, b.denominator, b.roundings});
    case Binary::mul: return float_product(node, dtype, a, b);
    case Binary::div: return float_quotient(node, dtype, a, b);
    case Binary::mod:
    case Binary::fmod:
      if (!is_whole(a) || !is_whole(b) || !sym::proven(sym::not_equal(b.numerator, 0))) return std::nullopt;
      return to_float(node, dtype, {remainder(op, a.numerator, b.numerator)});
    default: return std::nullopt;
  }
}

MaybeElement integer_value(Inference& node, Binary op, DType dtype, Expr a, Expr b) {
  // Division by a certain zero is left to the kernel, which reports it.
  switch (op) {
    case Binary::add: return unwrapped(node, dtype, a + b);
    case Binary::sub: return unwrapped(node, dtype, a - b);
    case Binary::mul: return unwrapped(node, dtype, a * b);
    case Binary::div: return b == 0 ? std::nullopt : unwrapped(node, dtype, sym::trunc_div(a, b));
    case Binary::floor_div: return b == 0 ? std::nullopt : unwrapped(node, dtype, sym::floor_div(a, b));
    case Binary::mod:
    case Binary::fmod: return b == 0 ? std::nullopt : MaybeElement(Element{remainder(op, a, b)});
    default: return std::nullopt;
  }
}

MaybeElement logical_value(Binary op, Expr a, Expr b) {
  switch (op) {
    case Binary::bitwise_and: return Element{sym::logical_and(a, b)};
    case Binary::bitwise_or: return Element{sym::logical_or(a, b)};
    case Binary::bitwise_xor: return Element{sym::not_equal(a, b)};
    default: return std::nullopt;
  }
}

/// Where, among the elements of an input, is the one that broadcasts to a position in the output.
size_t broadcast_position(int64_t position, DimSpan output, DimSpan input) {
  int64_t result = 0;
  int64_t stride = 1;
  for (size_t back = 1; back <= input.size(); ++back) {
    const int64_t size = input[input.size() - back];
    result += position % size * stride;
    position /= output[output.size() - back];
    stride *= size;
  }
  return static_cast<size_t>(result);
}

}  // namespace

MaybeElement unary_value(Inference& node, Unary op, DType dtype, const Element& x) {
  // These commute with rounding.
  const auto with_numerator = [&](Expr numerator) {
    return is_float(dtype) ? Element{numerator, x.denominator, x.roundings}
                           : unwrapped(node, dtype, numerator);
  };
  switch (op) {
    case Unary::neg: return with_numerator(-x.numerator);
    case Unary::abs: return with_numerator(sym::max(x.numerator, -x.numerator));
    case Unary::relu: return with_numerator(sym::max(x.numerator, 0));
    case Unary::sign: return Element{sym::less(0, x.numerator) - sym::less(x.numerator, 0)};
    case Unary::logical_not: return Element{sym::logical_not(x.numerator)};
    case Unary::floor: return rounded_value(node, dtype, x, Rounding::floor);
    case Unary::ceil: return rounded_value(node, dtype, x, Rounding::ceil);
    case Unary::round: return rounded_value(node, dtype, x, Rounding::nearest_even);
    case Unary::reciprocal: return float_quotient(node, dtype, {1}, x);
    default: return std::nullopt;
  }
}

MaybeElement binary_value(Inference& node, Binary op, DType dtype, const Element& a, const Element& b) {
  if (gives_bool(op) || op == Binary::min || op == Binary::max) return ordered(op, a, b);
  if (op == Binary::pow) return power(node, dtype, a, b);
  if (dtype == DType::boolean) return logical_value(op, a.numerator, b.numerator);
  return is_float(dtype) ? float_value(node, op, dtype, a, b)
                         : integer_value(node, op, dtype, a.numerator, b.numerator);
}

MaybeElement cast_value(Inference& node, DType from, DType to, const Element& x) {
  if (from == to) return x;
  if (is_float(to)) return to_float(node, to, x);
  if (to == DType::boolean) return Element{sym::not_equal(x.numerator, 0)};
  const std::optional<Expr> integer = to_integer(node, from, x, Rounding::toward_zero);
  return integer ? unwrapped(node, to, *integer) : std::nullopt;
}

MaybeElement selected_value(Expr condition, const Element& if_true, const Element& if_false) {
  if (condition.is_constant()) return condition == 0 ? if_false : if_true;
  if (if_true.denominator != if_false.denominator || if_true.roundings != if_false.roundings)
    return std::nullopt;
  return Element{sym::select(condition, if_true.numerator, if_false.numerator), if_true.denominator,
                 if_true.roundings};
}

void broadcast_values(Inference& node, size_t count, ElementRule rule) {
  if (!node.can_track(0)) return;
  std::vector<Elements> inputs(count, Elements(1));
  std::vector<Dims> shapes(count);
  for (size_t index = 0; index < count; ++index) {
    if (!node.has_input(index)) continue;
    std::optional<Elements> elements = elements_of(node.input(index));
    if (!elements) return;
    inputs[index] = *std::move(elements);
    shapes[index] = node.static_shape(index);
  }
  const Dims shape = *static_dims(*node.output(0).shape);
  Elements results(static_cast<size_t>(checked_product(shape)));
  Elements operands(count);
  for (int64_t position = 0; position < std::ssize(results); ++position) {
    for (size_t index = 0; index < count; ++index) {
      operands[index] = inputs[index][broadcast_position(position, shape, shapes[index])];
    }
    const MaybeElement result = rule(operands);
    if (!result) return;
    results[position] = *result;
  }
  node.set_elements(0, std::move(results));
}

void map_extremes(Inference& node, size_t count, ElementRule rule,
                  FunctionRef<Expr(size_t, std::span<const Element>)> rises) {
  if (node.output(0).elements || !is_integer(node.output(0).dtype)) return;
  Elements low(count);
  Elements high(count);
  std::optional<size_t> varying;
  for (size_t index = 0; index < count; ++index) {
    if (!node.has_input(index)) continue;
    const Type& type = node.input(index);
    const std::optional<Elements> elements = elements_of(type);
    if (elements && elements->size() == 1) {
      low[index] = high[index] = elements->front();
    } else if (type.extremes && !varying) {
      varying = index;
      low[index] = {type.extremes->min};
      high[index] = {type.extremes->max};
    } else {
      return;
    }
  }
  if (!varying) return;
  const MaybeElement a = rule(low);
  const MaybeElement b = a ? rule(high) : std::nullopt;
  if (!b) return;
  const Expr keeps_order = rises(*varying, low);
  node.output(0).extremes = Extremes{sym::select(keeps_order, a->numerator, b->numerator),
                                     sym::select(keeps_order, b->numerator, a->numerator)};
}

}  // namespace lamina::ops
