// Bounds on expressions: interval arithmetic, sharpened where the terms of a sum depend on each other.

#include "symbolic/range.h"

#include <cstdlib>
#include <numeric>

namespace lamina::sym {
namespace {

constexpr int kMaxSteps = 32;
constexpr size_t kMaxAnalysedTerms = 16;
constexpr int kMaxDepthForInequalities = 64;

using Wide = __int128;

int64_t saturate(Wide value) { return static_cast<int64_t>(std::clamp<Wide>(value, INT64_MIN, INT64_MAX)); }

Range interval(std::span<const Term> terms, int64_t constant) {
  Range sum = exactly(constant);
  for (const Term& term : terms) sum = sum + bounds(Expr::of(term.monomial)) * exactly(term.coefficient);
  return sum;
}

Range interval(const Polynomial& sum) { return interval(sum.terms, sum.constant); }

Range quotient_range(Range a, Range b) {
  if (b.min < 0) return {};
  const int64_t least = std::max<int64_t>(b.min, 1);
  const int64_t most = std::max<int64_t>(b.max, 1);
  const auto by_most = [&](int64_t value) {
    return b.max == Range::kNoMax ? (value < 0 ? -1 : 0) : lamina::floor_div(value, most);
  };
  Range result;
  if (a.min != Range::kNoMin) result.min = a.min < 0 ? lamina::floor_div(a.min, least) : by_most(a.min);
  if (a.max != Range::kNoMax) result.max = a.max < 0 ? by_most(a.max) : a.max / least;
  return result;
}

Range remainder_range(Range a, Range b) {
  Range result = hull(exactly(0), {(b + exactly(1)).min, (b + exactly(-1)).max});
  if (a.min >= 0 && b.min >= 0) result.max = std::min(result.max, a.max);
  return result;
}

Range least_of(Range a, Range b) { return {std::min(a.min, b.min), std::min(a.max, b.max)}; }
Range greatest_of(Range a, Range b) { return {std::max(a.min, b.min), std::max(a.max, b.max)}; }

/// The bounds that follow from those of the operands, each taken alone.
Range interval(const Node* node) {
  const auto fold = [&](Range (*combine)(Range, Range), size_t begin, size_t end) {
    Range result = bounds(node->operands[begin]);
    for (size_t i = begin + 1; i < end; ++i) result = combine(result, bounds(node->operands[i]));
    return result;
  };
  const size_t count = node->operands.size();
  switch (node->kind) {
    case Kind::kSymbol: return node->state->symbols[node->latest].declared;
    case Kind::kSum: return interval(node->terms, node->constant);
    case Kind::kProduct: return fold(operator*, 0, count);
    case Kind::kQuotient:
    case Kind::kDiv: return fold(quotient_range, 0, 2);
    case Kind::kMod: return fold(remainder_range, 0, 2);
    case Kind::kMin: return fold(least_of, 0, count);
    case Kind::kMax: return fold(greatest_of, 0, count);
    case Kind::kBroadcast: return fold(hull, 0, count);
    case Kind::kSelect: return fold(hull, 1, count);
    default: return {0, 1};
  }
}

int64_t unscale(int64_t bound, int64_t scale) {
  return bound == Range::kNoMin ? bound : lamina::ceil_div(bound, scale);
}

/// Finds a lower bound by replacing atoms with their operands, outermost first, so that terms can cancel.
class LowerBound {
 public:
  int64_t of(const Polynomial& sum) {
    int64_t best = interval(sum).min;
    if (sum.terms.empty() || sum.terms.size() > kMaxAnalysedTerms) return best;
    if (sum.terms.size() == 1 && sum.terms[0].monomial->kind != Kind::kSelect) return best;
    if (steps_++ >= kMaxSteps) return best;
    try {
      best = std::max(best, by_inequalities(sum));
      best = std::max(best, by_factoring(sum));
      if (const Term* term = outermost(sum)) best = std::max(best, by_opening(sum, *term));
    } catch (const Overflow&) {
      return best;
    }
    return best;
  }

 private:
  static const Term* outermost(const Polynomial& sum) {
    const Term* found = nullptr;
    for (const Term& term : sum.terms) {
      const Node* atom = term.monomial;
      const bool opens =
          is_constant_division(atom) || (atom->kind >= Kind::kMod && atom->kind <= Kind::kSelect);
      if (opens && (found == nullptr || atom->depth >= found->monomial->depth)) found = &term;
    }
    return found;
  }

  /// Subtracts a multiple of a sum that is known not to be negative, so as to cancel a term.
  static int64_t by_inequalities(const Polynomial& sum) {
    int64_t best = Range::kNoMin;
    for (const Term& term : sum.terms) {
      const Node* monomial = term.monomial;
      if (!monomial->facts || monomial->state->range_depth > kMaxDepthForInequalities) continue;
      for (const Expr known : monomial->facts->inequalities) {
        for (const Term& match : known.node()->terms) {
          if (match.monomial != monomial || (match.coefficient < 0) != (term.coefficient < 0)) continue;
          const int64_t scale = std::abs(match.coefficient);
          const Polynomial rest = sum.times(scale).plus(known, -std::abs(term.coefficient));
          best = std::max(best, unscale(interval(rest).min, scale));
        }
      }
    }
    return best;
  }

  /// a*b - a is a*(b - 1).
  int64_t by_factoring(const Polynomial& sum) {
    if (sum.terms.size() < 2) return Range::kNoMin;
    const std::vector<Expr> common = sum.common_factors();
    if (common.empty()) return Range::kNoMin;
    const Range rest{of(sum.cofactor(common)), Range::kNoMax};
    return (bounds(monomial_of(common)) * rest + exactly(sum.constant)).min;
  }

  int64_t by_opening(const Polynomial& sum, const Term& term) {
    const std::vector<Expr>& operands = term.monomial->operands;
    const bool positive = term.coefficient > 0;
    switch (term.monomial->kind) {
      case Kind::kDiv: return by_division(sum, term);
      case Kind::kMod:
        if (positive || bounds(operands[1]).min < 0) return Range::kNoMin;
        return of(sum.with(term, operands[1]).plus(-term.coefficient));
      case Kind::kSelect: return std::min(by_branch(sum, term, true), by_branch(sum, term, false));
      case Kind::kMin: return by_operands(sum, term, !positive);
      case Kind::kMax: return by_operands(sum, term, positive);
      default: return by_operands(sum, term, false);
    }
  }

  /// x - (d - 1) <= d*(x//d) <= x
  int64_t by_division(const Polynomial& sum, const Term& term) {
    const int64_t divisor = term.monomial->operands[1].value();
    const int64_t common = std::gcd(divisor, term.coefficient);
    Polynomial dividend(term.monomial->operands[0]);
    if (term.coefficient > 0) dividend.add(1 - divisor);
    const int64_t scale = divisor / common;
    return unscale(of(sum.without(term).times(scale).plus(dividend, term.coefficient / common)), scale);
  }

  /// The atom equals one of its operands. With `each_bounds`, the term is also no less than with any of them.
  int64_t by_operands(const Polynomial& sum, const Term& term, bool each_bounds) {
    int64_t result = each_bounds ? Range::kNoMin : Range::kNoMax;
    for (const Expr operand : term.monomial->operands) {
      const int64_t bound = of(sum.with(term, operand));
      result = each_bounds ? std::max(result, bound) : std::min(result, bound);
      if (!each_bounds && result == Range::kNoMin) break;
    }
    return result;
  }

  int64_t by_branch(const Polynomial& sum, const Term& term, bool taken) {
    const std::vector<Expr>& operands = term.monomial->operands;
    const Polynomial branch = sum.with(term, operands[taken ? 1 : 2]);
    const int64_t plain = of(branch);
    if (!is(operands[0], Kind::kNonNegative)) return plain;
    const Polynomial tested(operands[0].node()->operands[0]);
    const Polynomial non_negative = taken ? tested : Polynomial(-1).plus(tested, -1);
    return std::max(plain, interval(branch.plus(non_negative, -std::abs(term.coefficient))).min);
  }

  int steps_ = 0;
};

}  // namespace

Range operator+(Range a, Range b) {
  Range sum;
  if (a.min != Range::kNoMin && b.min != Range::kNoMin) sum.min = saturate(Wide{a.min} + b.min);
  if (a.max != Range::kNoMax && b.max != Range::kNoMax) sum.max = saturate(Wide{a.max} + b.max);
  return sum;
}

Range operator*(Range a, Range b) {
  // A missing bound is one step beyond int64, so that any multiple of it but zero saturates.
  const auto low = [](Range r) { return r.min == Range::kNoMin ? Wide{INT64_MIN} - 1 : Wide{r.min}; };
  const auto high = [](Range r) { return r.max == Range::kNoMax ? Wide{INT64_MAX} + 1 : Wide{r.max}; };
  const auto [least, most] =
      std::minmax({low(a) * low(b), low(a) * high(b), high(a) * low(b), high(a) * high(b)});
  return {saturate(least), saturate(most)};
}

int64_t lower_bound(const Polynomial& sum) { return LowerBound().of(sum); }

Range bounds(const Polynomial& sum) {
  const int64_t negated = lower_bound(sum.times(-1));
  return {lower_bound(sum), negated == Range::kNoMin ? Range::kNoMax : -negated};
}

Range bounds(Expr expr) {
  const Node* node = expr.node();
  if (node == nullptr) return exactly(expr.value());
  State& state = *node->state;
  if (node->range.epoch == state.epoch) return node->range.value;

  const ScopedValue depth(state.range_depth, state.range_depth + 1);
  Range range = interval(node);
  if (node->facts) range = intersect(range, node->facts->range);
  // Stored before it is sharpened, because that can lead back here.
  node->range = {state.epoch, range};
  if (node->terms.size() > 1 || node->kind == Kind::kSelect) {
    node->range.value = intersect(range, bounds(Polynomial(expr)));
  }
  return node->range.value;
}

bool never_above(Expr a, Expr b) {
  if (a == b || a == INT64_MIN || b == INT64_MAX) return true;
  if (a.is_constant()) return a.value() <= bounds(b).min;
  if (b.is_constant()) return bounds(a).max <= b.value();
  try {
    return lower_bound(Polynomial(b).plus(a, -1)) >= 0;
  } catch (const Overflow&) {
    return false;
  }
}

Range range_of(Expr expr) { return intersect(bounds(expr), bounds(refresh(expr))); }

}  // namespace lamina::sym
