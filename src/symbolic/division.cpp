// Floor division and what is defined through it.

#include <numeric>

#include "symbolic/range.h"

namespace lamina::sym {
namespace {

constexpr int kMaxQuotientTerms = 64;

/// `divisor` is positive.
Polynomial divide_by_constant(const Polynomial& dividend, int64_t divisor) {
  // dividend = divisor*whole + rest
  Polynomial whole(lamina::floor_div(dividend.constant, divisor));
  Polynomial rest(floor_mod(dividend.constant, divisor));
  for (const Term& term : dividend.terms) {
    if (term.coefficient % divisor == 0) {
      whole.terms.push_back({term.coefficient / divisor, term.monomial});
    } else {
      rest.terms.push_back(term);
    }
  }
  if (rest.terms.empty()) return whole;
  const int64_t common = std::gcd(rest.content(), divisor);
  rest.divide(common);
  divisor /= common;

  const auto [coefficient, first] = rest.terms[0];
  // (-x)//d = -((x + d - 1)//d)
  if (coefficient < 0)
    return whole.plus(divide_by_constant(Polynomial(divisor - 1).plus(rest, -1), divisor), -1);

  // (x//b + c)//d = (x + b*c)//(b*d)
  if (rest.terms.size() == 1 && coefficient == 1 && is_constant_division(first)) {
    const int64_t inner = first->operands[1].value();
    if (inner <= INT64_MAX / divisor) {
      return whole.plus(
          divide_by_constant(Polynomial(first->operands[0]).plus(inner * rest.constant), inner * divisor));
    }
  }
  const Expr numerator = rest.build();
  if (numerator.is_constant()) return whole.plus(lamina::floor_div(numerator.value(), divisor));
  return whole.plus(settle(intern(Kind::kDiv, {numerator, divisor})));
}

/// x - x//2 is (x + 1)//2. Padding to an even size and halving gives the first form, which would double in
/// length at each level.
Polynomial merge_halves(const Polynomial& sum) {
  for (const Term& term : sum.terms) {
    if (term.coefficient != -1 || !is_constant_division(term.monomial)) continue;
    const Polynomial numerator(term.monomial->operands[0]);
    const int64_t divisor = term.monomial->operands[1].value();
    if (divisor % 2 != 0) continue;
    const Polynomial rest = sum.without(term).plus(divide_by_constant(numerator, divisor / 2), -1);
    if (rest.terms.empty()) return rest.plus(divide_by_constant(numerator.plus(divisor / 2), divisor));
  }
  return sum;
}

/// The greatest term in an order that multiplication preserves.
Term leading_term(const Polynomial& sum) {
  return *std::max_element(sum.terms.begin(), sum.terms.end(), [](const Term& a, const Term& b) {
    const std::vector<Expr> left = factors_of(a.monomial);
    const std::vector<Expr> right = factors_of(b.monomial);
    if (left.size() != right.size()) return left.size() < right.size();
    return std::lexicographical_compare(left.begin(), left.end(), right.begin(), right.end(), precedes);
  });
}

/// Long division by a polynomial that is not constant; nothing if it leaves a remainder.
std::optional<Polynomial> divide_exactly(Polynomial dividend, const Polynomial& divisor) {
  const Term lead = leading_term(divisor);
  const std::vector<Expr> lead_factors = factors_of(lead.monomial);
  Polynomial quotient;
  for (int i = 0; i < kMaxQuotientTerms && !dividend.terms.empty(); ++i) {
    const Term top = leading_term(dividend);
    const std::vector<Expr> factors = factors_of(top.monomial);
    if (top.coefficient % lead.coefficient != 0 || !includes(factors, lead_factors)) return std::nullopt;
    const Polynomial step = Polynomial(monomial_of(remove_factors(factors, lead_factors)))
                                .times(top.coefficient / lead.coefficient);
    quotient.add(step);
    dividend.add(multiply_out(step, divisor), -1);
  }
  if (dividend != Polynomial()) return std::nullopt;
  return quotient;
}

/// a = common*numerator and b = common*denominator.
struct Fraction {
  Expr common;
  Expr numerator;
  Expr denominator;
};

/// `b` is not constant.
Fraction cancel(Expr a, Expr b) {
  Polynomial top(a);
  Polynomial bottom(b);
  const int64_t scale = std::gcd(bottom.content(), bottom.constant);
  Polynomial primitive = bottom;
  primitive.divide(scale);
  if (const auto quotient = divide_exactly(top, primitive))
    return {primitive.build(), quotient->build(), scale};

  const int64_t number = std::gcd(scale, std::gcd(top.content(), top.constant));
  top.divide(number);
  bottom.divide(number);
  std::vector<Expr> factors;
  if (top.constant == 0 && bottom.constant == 0)
    factors = shared_factors(top.common_factors(), bottom.common_factors());
  if (factors.empty()) return {number, top.build(), bottom.build()};
  return {monomial_of(factors) * number, top.cofactor(factors).build(), bottom.cofactor(factors).build()};
}

bool is_proper(const Fraction& fraction) {
  return never_above(0, fraction.numerator) && proven(less(fraction.numerator, fraction.denominator));
}

Expr build_floor_div(Expr a, Expr b) {
  if (b == 0) return 0;
  if (b == -1) return -a;
  if (a.is_constant() && b.is_constant()) return lamina::floor_div(a.value(), b.value());
  if (b.is_constant()) {
    const int64_t sign = b.value() < 0 ? -1 : 1;
    const Polynomial quotient = divide_by_constant(Polynomial(a).times(sign), checked_mul(b.value(), sign));
    return (b == 2 ? merge_halves(quotient) : quotient).build();
  }
  const Fraction fraction = cancel(a, b);
  if (fraction.denominator.is_constant()) return floor_div(fraction.numerator, fraction.denominator);
  if (is_proper(fraction)) return 0;
  return settle(intern(Kind::kDiv, {fraction.numerator, fraction.denominator}));
}

Expr build_mod(Expr a, Expr b) {
  if (b == 0 || b == -1) return 0;
  if (a.is_constant() && b.is_constant()) return floor_mod(a.value(), b.value());
  if (b.is_constant()) return Polynomial(a).plus(floor_div(a, b), checked_mul(b.value(), -1)).build();
  const Fraction fraction = cancel(a, b);
  if (fraction.denominator.is_constant())
    return fraction.common * mod(fraction.numerator, fraction.denominator);
  if (is_proper(fraction)) return a;
  return fraction.common * settle(intern(Kind::kMod, {fraction.numerator, fraction.denominator}));
}

}  // namespace

Expr floor_div(Expr a, Expr b) { return apply(Operation::kFloorDiv, build_floor_div, a, b); }

Expr mod(Expr a, Expr b) { return apply(Operation::kMod, build_mod, a, b); }

Expr ceil_div(Expr a, Expr b) {
  const Expr negated = floor_div(-a, b);
  const bool stays_symbolic = is(negated, Kind::kDiv) && !is_constant_division(negated.node());
  return stays_symbolic && range_of(b).min >= 0 ? floor_div(a + b - 1, b) : -negated;
}

Expr trunc_div(Expr a, Expr b) {
  if (a.is_constant() && b.is_constant() && b != 0 && b != -1) return a.value() / b.value();
  // Zero may count as either sign: as a dividend it rounds neither way, and it is never a divisor.
  const auto is_positive = [](Expr x) { return range_of(x).max <= 0 ? Expr(0) : less_equal(0, x); };
  const Expr a_positive = is_positive(a);
  const Expr rounds_down = select(is_positive(b), a_positive, logical_not(a_positive));
  const Expr down = floor_div(a, b);
  return proven(rounds_down) ? down : select(rounds_down, down, ceil_div(a, b));
}

}  // namespace lamina::sym
