// Comparisons. Each becomes `sum >= 0`, `sum == 0` or `sum != 0`, or plainer conditions on the sum's parts.

#include <cstdlib>

#include "symbolic/logic.h"
#include "symbolic/range.h"

namespace lamina::sym {
namespace {

constexpr int kMaxCaseDepth = 3;
constexpr size_t kMaxCases = 4;
constexpr size_t kMaxSplitTerms = 6;

using Rewritten = std::optional<Expr>;

Expr comparison(Kind kind, const Polynomial& sum) {
  const Expr tested = sum.build();
  if (!tested.is_constant()) return settle(intern(kind, {tested}));
  return kind == Kind::kNonNegative ? tested.value() >= 0 : (tested == 0) == (kind == Kind::kZero);
}

Rewritten split_select(const Polynomial& sum, const Term& term, Expr (*test)(Polynomial)) {
  const std::vector<Expr>& operands = term.monomial->operands;
  const Expr if_true = test(sum.with(term, operands[1]));
  const Expr if_false = test(sum.with(term, operands[2]));
  if (!if_true.is_constant() && !if_false.is_constant() && if_true != if_false) return std::nullopt;
  return either_case(operands[0], if_true, if_false);
}

/// Whether the sum is the least, and not the greatest, of what it is with each operand of this min or max.
bool takes_least(const Term& term) { return (term.monomial->kind == Kind::kMin) == (term.coefficient > 0); }

Rewritten split_extremum_order(const Polynomial& sum, const Term& term) {
  const bool needs_all = takes_least(term);
  Expr result = needs_all ? 1 : 0;
  int open = 0;
  for (const Expr operand : term.monomial->operands) {
    const Expr part = is_non_negative(sum.with(term, operand));
    open += part.is_constant() ? 0 : 1;
    result = needs_all ? logical_and(result, part) : logical_or(result, part);
  }
  if (open > 1 && sum.terms.size() > 1 && !result.is_constant()) return std::nullopt;
  return result;
}

/// The least of several values is zero if one of them is and none is negative.
Rewritten split_extremum_equality(const Polynomial& sum, const Term& term) {
  Expr any_zero = 0;
  int open = 0;
  for (const Expr operand : term.monomial->operands) {
    const Expr part = is_zero(sum.with(term, operand));
    open += part.is_constant() ? 0 : 1;
    any_zero = logical_or(any_zero, part);
  }
  if (open > 1 && !proven(any_zero)) return std::nullopt;
  Expr result = any_zero;
  for (const Expr operand : term.monomial->operands) {
    result = logical_and(result, is_non_negative(sum.with(term, operand).times(takes_least(term) ? 1 : -1)));
  }
  return result;
}

/// broadcast(a, b) == a if b stretches to a.
Rewritten split_broadcast_equality(const Polynomial& sum, const Term& term) {
  if (std::abs(term.coefficient) != 1) return std::nullopt;
  const Expr target = sum.without(term).times(-term.coefficient).build();
  const std::vector<Expr>& operands = term.monomial->operands;
  const std::vector<Expr> reached = members(target, Kind::kBroadcast);
  if (target != 1 && !includes(operands, reached)) return std::nullopt;
  Expr all = 1;
  for (const Expr operand : remove_factors(operands, reached))
    all = logical_and(all, stretches_to(operand, target));
  return all;
}

Rewritten split_cases(const Polynomial& sum, bool equality) {
  if (sum.terms.size() > kMaxSplitTerms) return std::nullopt;
  for (const Term& term : sum.terms) {
    const Kind kind = term.monomial->kind;
    if (term.monomial->operands.size() > kMaxCases) continue;
    Rewritten result;
    if (kind == Kind::kSelect) {
      result = split_select(sum, term, equality ? is_zero : is_non_negative);
    } else if (kind == Kind::kMin || kind == Kind::kMax) {
      result = equality ? split_extremum_equality(sum, term) : split_extremum_order(sum, term);
    } else if (kind == Kind::kBroadcast && equality) {
      result = split_broadcast_equality(sum, term);
    }
    if (result) return result;
  }
  return std::nullopt;
}

/// The factors that the terms share, unless the sum is a lone atom.
std::vector<Expr> proper_factors(const Polynomial& sum) {
  std::vector<Expr> factors = sum.common_factors();
  if (sum.terms.size() == 1) factors.pop_back();
  return factors;
}

Expr any_is_zero(std::span<const Expr> factors) {
  Expr any = 0;
  for (const Expr factor : factors) any = logical_or(any, is_zero(factor));
  return any;
}

/// (x + a) % d == r is x % d == (r - a) % d.
Rewritten shift_remainder(const Polynomial& sum) {
  for (const Term& term : sum.terms) {
    if (!is_constant_division(term.monomial)) continue;
    const Polynomial dividend(term.monomial->operands[0]);
    const int64_t divisor = term.monomial->operands[1].value();
    if (dividend.constant == 0 || std::abs(term.coefficient) != divisor) continue;
    const Polynomial remainder = sum.without(term).times(term.coefficient / divisor).plus(dividend);
    if (!remainder.terms.empty()) continue;
    if (!contains({0, divisor - 1}, remainder.constant)) return 0;
    const Expr shifted = mod(dividend.plus(-dividend.constant).build(), divisor);
    return equal(shifted, floor_mod(remainder.constant - dividend.constant, divisor));
  }
  return std::nullopt;
}

/// x//y == c is x == c*y, if the division is exact.
Rewritten clear_exact_division(const Polynomial& sum) {
  for (const Term& term : sum.terms) {
    if (!is_exact_division(term.monomial)) continue;
    const std::vector<Expr>& operands = term.monomial->operands;
    return is_zero(Polynomial(sum.without(term).build() * operands[1]).plus(operands[0], term.coefficient));
  }
  return std::nullopt;
}

Rewritten rewrite_equality(const Polynomial& sum) {
  if (const Rewritten result = clear_exact_division(sum)) return result;
  if (const Rewritten result = shift_remainder(sum)) return result;
  if (sum.constant == 0) {
    if (const std::vector<Expr> factors = proper_factors(sum); !factors.empty()) {
      const Expr rest = is_zero(sum.cofactor(factors));
      return logical_or(any_is_zero(factors), rest);
    }
  }
  return split_cases(sum, true);
}

Rewritten rewrite_order(const Polynomial& sum) {
  if (sum.constant == 0 || sum.constant == -1) {
    const std::vector<Expr> factors = proper_factors(sum);
    if (!factors.empty() &&
        std::all_of(factors.begin(), factors.end(), [](Expr f) { return never_above(0, f); })) {
      const Expr rest = is_non_negative(sum.cofactor(factors).plus(sum.constant));
      const Expr vanishes = any_is_zero(factors);
      return sum.constant == 0 ? logical_or(vanishes, rest) : logical_and(logical_not(vanishes), rest);
    }
  }
  return split_cases(sum, false);
}

/// Applies a rewrite that compares other sums in turn, unless that has gone on too long.
Rewritten attempt(Rewritten (*rewrite)(const Polynomial&), const Polynomial& sum) {
  int& depth = sum.terms[0].monomial->state->case_depth;
  if (depth >= kMaxCaseDepth) return std::nullopt;
  const ScopedValue deeper(depth, depth + 1);
  try {
    return rewrite(sum);
  } catch (const Overflow&) {
    return std::nullopt;
  }
}

bool is_lone_division(const Polynomial& sum) {
  return sum.terms.size() == 1 && is_constant_division(sum.terms[0].monomial);
}

/// For ±(x//d) + c >= 0: x//d >= k is x >= k*d, and x//d <= k is x <= k*d + d - 1.
std::optional<Polynomial> clear_division(const Polynomial& sum) {
  if (!is_lone_division(sum)) return std::nullopt;
  const auto [sign, division] = sum.terms[0];
  const int64_t divisor = division->operands[1].value();
  if (std::abs(sum.constant) >= INT64_MAX / divisor - 2) return std::nullopt;
  return Polynomial(sum.constant * divisor + (sign < 0 ? divisor - 1 : 0)).plus(division->operands[0], sign);
}

/// A condition `sum ? 0` on a sum of one condition, which is 0 or 1.
Rewritten test_lone_condition(const Polynomial& sum, Expr (*test)(Polynomial)) {
  const Term& term = sum.terms[0];
  if (sum.terms.size() != 1 || !is_condition(Expr::of(term.monomial))) return std::nullopt;
  return either_case(Expr::of(term.monomial), test(sum.with(term, 1)), test(sum.with(term, 0)));
}

Expr build_equal(Expr a, Expr b) {
  if (a == b) return 1;
  if (a.is_constant()) std::swap(a, b);
  if (b.is_constant() && !contains(bounds(a), b.value())) return 0;
  return is_zero(Polynomial(a).plus(b, -1));
}

Expr build_less_equal(Expr a, Expr b) {
  if (a.is_constant() && b.is_constant()) return a.value() <= b.value();
  if ((a.is_constant() || b.is_constant()) && never_above(a, b)) return 1;
  if (bounds(a).min > bounds(b).max) return 0;
  return is_non_negative(Polynomial(b).plus(a, -1));
}

Expr build_less(Expr a, Expr b) { return logical_not(build_less_equal(b, a)); }

}  // namespace

Expr is_zero(Polynomial sum) {
  if (sum.terms.empty()) return sum.constant == 0;
  const int64_t content = sum.content();
  if (sum.constant % content != 0) return 0;
  sum.divide(content);
  if (sum.terms[0].coefficient < 0) sum = sum.times(-1);
  const Range range = bounds(sum);
  if (!contains(range, 0)) return 0;
  if (is_single(range)) return 1;
  if (const Rewritten result = test_lone_condition(sum, is_zero)) return *result;
  if (range.min == 0 || range.max == 0) {
    if (const auto cleared = clear_division(sum.times(range.min == 0 ? -1 : 1)))
      return is_non_negative(*cleared);
  }
  if (const Rewritten result = attempt(rewrite_equality, sum)) return *result;
  return comparison(Kind::kZero, sum);
}

Expr is_non_negative(Polynomial sum) {
  if (sum.terms.empty()) return sum.constant >= 0;
  sum.divide(sum.content());
  const Range range = bounds(sum);
  if (range.min >= 0) return 1;
  if (range.max < 0) return 0;
  if (const Rewritten result = test_lone_condition(sum, is_non_negative)) return *result;
  if (const auto cleared = clear_division(sum)) return is_non_negative(*cleared);
  if (const Rewritten result = attempt(rewrite_order, sum)) return *result;
  if (range.max == 0) return is_zero(sum);
  return comparison(Kind::kNonNegative, sum);
}

Expr negate_comparison(const Node* node) {
  const Polynomial sum(node->operands[0]);
  if (node->kind == Kind::kNonZero) return is_zero(sum);
  if (node->kind == Kind::kNonNegative) return is_non_negative(Polynomial(-1).plus(sum, -1));
  // At an end of its range, `!=` is a bound, from which more can be drawn.
  const Range range = bounds(sum);
  if (range.min == 0 || range.max == 0)
    return is_non_negative(Polynomial(-1).plus(sum, range.min == 0 ? 1 : -1));
  return comparison(Kind::kNonZero, sum);
}

Expr stretches_to(Expr size, Expr target) {
  const Expr same = equal(size, target);
  return logical_or(same, equal(size, 1));
}

Expr equal(Expr a, Expr b) { return apply(Operation::kEqual, build_equal, a, b); }
Expr not_equal(Expr a, Expr b) { return logical_not(equal(a, b)); }
Expr less(Expr a, Expr b) { return apply(Operation::kLess, build_less, a, b); }
Expr less_equal(Expr a, Expr b) { return apply(Operation::kLessEqual, build_less_equal, a, b); }

}  // namespace lamina::sym
