// With p bits of precision, one correct rounding of q errs by less than |q| / 2^p. A quotient n / d that is
// not an integer is at least 1 / d away from any. So while |n| <= 2^p, rounding neither reaches nor crosses
// an integer, and an integer quotient is not rounded at all. Everything here rests on that, and therefore
// keeps only elements that are exact or one rounding away from their quotient.

#include "ops/math/float_values.h"

#include <bit>
#include <cmath>
#include <numeric>

#include "ops/inference.h"

namespace lamina::ops {
namespace {

__extension__ using Int128 = __int128;

/// A limit on `size * factor` is only worth assuming for a factor up to this: most sizes then meet it.
constexpr int64_t kLargestFactor = 4096;
/// Elements are multiplied by each other's denominators only up to this, which keeps them far from overflow.
constexpr int64_t kLargestDenominator = int64_t{1} << 30;

/// The bits of precision, or 0 for a type whose elements are not tracked.
int precision(DType dtype) { return dtype == DType::float32 ? 24 : (dtype == DType::float64 ? 53 : 0); }

bool is_power_of_two(Expr value) {
  return value.is_constant() && value.value() > 0 &&
         std::has_single_bit(static_cast<uint64_t>(value.value()));
}

int64_t twos_in(int64_t value) { return value & -value; }

/// A positive constant that divides `value`.
int64_t factor_of(Expr value) { return std::max<int64_t>(sym::common_factor(value), 1); }

bool has_bits(Inference& node, Expr value, int bits) {
  if (!value.is_constant() && factor_of(value) > kLargestFactor) return false;
  const int64_t limit = int64_t{1} << bits;
  return stays_within(node, value, -limit, limit, "a size is computed in floating point");
}

/// The correctly rounded `numerator / denominator`.
std::optional<Element> rounded(Inference& node, DType dtype, Expr numerator, Expr denominator) {
  if (precision(dtype) == 0) return std::nullopt;
  if (numerator == 0) return Element{0};
  const int64_t common = std::gcd(factor_of(numerator), factor_of(denominator));
  Element element{sym::floor_div(numerator, common), sym::floor_div(denominator, common), 1};
  if (sym::mod(element.numerator, element.denominator) == 0) {
    element = {sym::floor_div(element.numerator, element.denominator), 1, 1};
  }
  const Expr significand = sym::floor_div(element.numerator, twos_in(factor_of(element.numerator)));
  if (is_power_of_two(element.denominator) && has_bits(node, significand, precision(dtype)))
    element.roundings = 0;
  return element;
}

bool scales_exactly(const Element& element) {
  return element.roundings == 0 && is_power_of_two(element.denominator) &&
         (is_power_of_two(element.numerator) || is_power_of_two(-element.numerator));
}

Expr round_quotient(Expr numerator, Expr denominator, Rounding rounding) {
  if (denominator == 1) return numerator;
  switch (rounding) {
    case Rounding::floor: return sym::floor_div(numerator, denominator);
    case Rounding::ceil: return sym::ceil_div(numerator, denominator);
    case Rounding::toward_zero: return sym::trunc_div(numerator, denominator);
    case Rounding::nearest_even: break;
  }
  // Round halves up, except those above an even number.
  const Expr above_even = sym::equal(sym::mod(2 * numerator, 4 * denominator), denominator);
  return sym::floor_div(2 * numerator + denominator, 2 * denominator) - above_even;
}

/// `numerator / denominator * (1 + error)` is the constant that this stands for.
struct SimpleRatio {
  int64_t numerator;
  int64_t denominator;
  Int128 error_numerator;
  Int128 error_denominator;

  bool error_within(int bits) const {
    return (error_numerator < 0 ? -error_numerator : error_numerator) <= (error_denominator >> bits);
  }
};

/// The first convergent of a positive `a / b` with an error of at most 2^-bits, if it is small.
std::optional<SimpleRatio> simple_ratio(int64_t a, int64_t b, int bits) {
  std::array<Int128, 2> numerators = {0, 1};
  std::array<Int128, 2> denominators = {1, 0};
  for (int64_t x = a, y = b; y != 0; x = std::exchange(y, x % y)) {
    numerators = {numerators[1], numerators[0] + x / y * numerators[1]};
    denominators = {denominators[1], denominators[0] + x / y * denominators[1]};
    if (numerators[1] > kLargestFactor || denominators[1] > kLargestDenominator) break;
    const SimpleRatio ratio{static_cast<int64_t>(numerators[1]), static_cast<int64_t>(denominators[1]),
                            a * denominators[1] - b * numerators[1], b * numerators[1]};
    if (ratio.error_within(bits)) return ratio;
  }
  return std::nullopt;
}

/// Rounds the product of an integer x and a constant, such as 0.7f, that stands for a simple ratio n / d.
///
/// The constant errs by at most 2 / 2^p and the product by 1 / 2^p, so while |x n| <= 2^(p - 2) they cannot
/// move x n / d across an integer. If x n / d is itself an integer, an error of up to 2^-(p + 1) is rounded
/// away again, and a larger one is harmless only on the side that `rounding` discards.
std::optional<Expr> round_scaled(Inference& node, int bits, const Element& element, Rounding rounding) {
  if (!element.denominator.is_constant() || rounding == Rounding::nearest_even) return std::nullopt;
  const int64_t factor = factor_of(element.numerator);
  const std::optional<SimpleRatio> ratio = simple_ratio(factor, element.denominator.value(), bits - 1);
  if (!ratio) return std::nullopt;
  const Expr x = sym::floor_div(element.numerator, factor);
  if (!ratio->error_within(bits + 1)) {
    const bool grows = ratio->error_numerator > 0;
    const Expr rises = grows ? sym::less_equal(0, x) : sym::less_equal(x, 0);
    const Expr falls = grows ? sym::less_equal(x, 0) : sym::less_equal(0, x);
    const bool harmless =
        rounding == Rounding::toward_zero ? grows : sym::proven(rounding == Rounding::floor ? rises : falls);
    if (!harmless) return std::nullopt;
  }
  if (!has_bits(node, x * ratio->numerator, bits - 2)) return std::nullopt;
  return round_quotient(x * ratio->numerator, ratio->denominator, rounding);
}

}  // namespace

bool stays_within(Inference& node, Expr value, int64_t low, int64_t high, std::string_view why) {
  const sym::Range range = sym::range_of(value);
  if (range.min >= low && range.max <= high) return true;
  if (range.max < low || range.min > high) return false;
  const Expr condition = sym::logical_and(range.min >= low ? 1 : sym::less_equal(low, value),
                                          range.max <= high ? 1 : sym::less_equal(value, high));
  return sym::proven(condition) || (!sym::refuted(condition) && node.assume(condition, why));
}

std::optional<Element> to_float(Inference& node, DType dtype, const Element& exact) {
  if (exact.roundings != 0) return std::nullopt;
  return rounded(node, dtype, exact.numerator, exact.denominator);
}

std::optional<std::pair<Expr, Expr>> comparable(const Element& a, const Element& b) {
  for (const Element* element : {&a, &b}) {
    const Expr denominator = element->denominator;
    if (element->roundings != 0 || !denominator.is_constant() || denominator.value() > kLargestDenominator) {
      return std::nullopt;
    }
  }
  return std::pair(a.numerator * b.denominator, b.numerator * a.denominator);
}

std::optional<Element> float_sum(Inference& node, DType dtype, const Element& a, const Element& b) {
  const auto terms = comparable(a, b);
  // A term such as 0.1f would leave no bits for the size.
  if (!terms || std::max(a.denominator.value(), b.denominator.value()) > kLargestFactor) return std::nullopt;
  return rounded(node, dtype, terms->first + terms->second, a.denominator * b.denominator);
}

std::optional<Element> float_product(Inference& node, DType dtype, const Element& a, const Element& b) {
  // A power of two can be applied before or after a rounding.
  const bool one_rounding = a.roundings + b.roundings == 0 ||
                            (a.roundings + b.roundings == 1 && (scales_exactly(a) || scales_exactly(b)));
  if (!one_rounding) return std::nullopt;
  return rounded(node, dtype, a.numerator * b.numerator, a.denominator * b.denominator);
}

std::optional<Element> float_quotient(Inference& node, DType dtype, const Element& a, const Element& b) {
  if (b.roundings != 0) return std::nullopt;
  const int64_t sign = sym::range_of(b.numerator).max < 0 ? -1 : 1;
  if (!stays_within(node, sign * b.numerator, 1, sym::Range::kNoMax, "a size is used as a divisor")) {
    return std::nullopt;
  }
  return float_product(node, dtype, a, {sign * b.denominator, sign * b.numerator});
}

std::optional<Expr> to_integer(Inference& node, DType dtype, const Element& element, Rounding rounding) {
  const int bits = precision(dtype);
  if (element.roundings > 1 || (element.roundings == 1 && bits == 0)) return std::nullopt;
  // Halves are twice as dense as integers.
  const int numerator_bits = rounding == Rounding::nearest_even ? bits - 1 : bits;
  if (element.roundings == 0 || has_bits(node, element.numerator, numerator_bits)) {
    return round_quotient(element.numerator, element.denominator, rounding);
  }
  return round_scaled(node, bits, element, rounding);
}

std::optional<Expr> floor_of_product(Inference& node, Expr size, float scale) {
  if (size.is_constant()) {
    const float product = std::floor(static_cast<float>(size.value()) * scale);
    return std::abs(product) < 0x1p63f ? std::optional<Expr>(static_cast<int64_t>(product)) : std::nullopt;
  }
  try {
    const std::optional<Elements> factor = elements_of(Type::of(scalar(DType::float32, scale)));
    std::optional<Element> value = to_float(node, DType::float32, {size});
    if (value && factor) value = float_product(node, DType::float32, *value, factor->front());
    return value && factor ? to_integer(node, DType::float32, *value, Rounding::floor) : std::nullopt;
  } catch (const Overflow&) {
    return std::nullopt;
  }
}

}  // namespace lamina::ops
