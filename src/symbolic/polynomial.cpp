// Sums and products.

#include "symbolic/polynomial.h"

#include <algorithm>
#include <iterator>
#include <numeric>

namespace lamina::sym {
namespace {

constexpr size_t kMaxExpandedTerms = 64;
constexpr size_t kMaxDegree = 64;

int64_t negatable(int64_t value) {
  if (value == INT64_MIN) throw Overflow();
  return value;
}

int64_t add_scaled(int64_t a, int64_t b, int64_t scale) {
  return negatable(checked_add(a, checked_mul(b, scale)));
}

Expr multiply_monomials(Expr a, Expr b) {
  std::vector<Expr> factors = members(a, Kind::kProduct);
  for (const Expr factor : members(b, Kind::kProduct)) factors.push_back(factor);
  return monomial_of(std::move(factors));
}

/// min(p, q) + max(p + d, q + d) is p + q + d: the two slices on either side of a cut add up to the axis.
std::optional<Expr> add_complements(Expr least, Expr most) {
  if (!is(least, Kind::kMin) || !is(most, Kind::kMax)) return std::nullopt;
  const std::vector<Expr>& low = least.node()->operands;
  const std::vector<Expr>& high = most.node()->operands;
  if (low.size() != 2 || high.size() != 2) return std::nullopt;
  try {
    for (const size_t i : {0, 1}) {
      const Polynomial sum = Polynomial(low[0]).plus(high[i]);
      if (sum == Polynomial(low[1]).plus(high[1 - i])) return sum.build();
    }
  } catch (const Overflow&) {
    // Operands may be as far apart as the ends of int64.
    return std::nullopt;
  }
  return std::nullopt;
}

/// x + x % 2 pads to an even size, and so takes the form that padding to any other multiple has.
std::optional<Expr> padded_to_even(Expr size, Expr added) {
  if (size.is_constant() || !is(added, Kind::kSum)) return std::nullopt;
  const std::vector<Term>& terms = added.node()->terms;
  const auto halves = [](const Term& term) {
    return term.coefficient == -2 && is_constant_division(term.monomial);
  };
  if (std::none_of(terms.begin(), terms.end(), halves) || mod(size, 2) != added) return std::nullopt;
  return floor_div(size + 1, 2) * 2;
}

Expr build_sum(Expr a, Expr b) {
  if (a.is_constant() && b.is_constant()) return checked_add(a.value(), b.value());
  if (const auto whole = is(a, Kind::kMin) ? add_complements(a, b) : add_complements(b, a)) return *whole;
  if (const std::optional<Expr> padded = padded_to_even(a, b)) return *padded;
  if (const std::optional<Expr> padded = padded_to_even(b, a)) return *padded;
  return Polynomial(a).plus(b).build();
}

Expr build_difference(Expr a, Expr b) {
  if (!a.is_constant() || !b.is_constant()) return Polynomial(a).plus(b, -1).build();
  int64_t difference = 0;
  if (__builtin_sub_overflow(a.value(), b.value(), &difference)) throw Overflow();
  return difference;
}

/// y*(x//y) is x, if the division is exact.
Expr cancel_exact_division(const Polynomial& sum) {
  for (const Term& term : sum.terms) {
    if (term.monomial->kind != Kind::kProduct || !term.monomial->presumes) continue;
    const std::vector<Expr>& factors = term.monomial->operands;
    for (const Expr factor : factors) {
      if (!is_exact_division(factor.node())) continue;
      const Polynomial divisor(factor.node()->operands[1]);
      if (divisor.terms.size() != 1 || divisor.constant != 0) continue;
      const auto [scale, monomial] = divisor.terms[0];
      std::vector<Expr> cancelled = factors_of(monomial);
      cancelled.insert(std::upper_bound(cancelled.begin(), cancelled.end(), factor, precedes), factor);
      if (term.coefficient % scale != 0 || !includes(factors, cancelled)) continue;
      const Expr value = monomial_of(remove_factors(factors, cancelled)) * factor.node()->operands[0];
      return cancel_exact_division(sum.without(term).plus(value, term.coefficient / scale));
    }
  }
  return sum.build();
}

Expr build_product(Expr a, Expr b) {
  if (a.is_constant() && b.is_constant()) return checked_mul(a.value(), b.value());
  const Polynomial left(a);
  const Polynomial right(b);
  const auto length = [](const Polynomial& p) { return p.terms.size() + (p.constant != 0 ? 1 : 0); };
  if (length(left) > 1 && length(right) > 1 && length(left) * length(right) > kMaxExpandedTerms) {
    return settle(multiply_monomials(a, b).node());
  }
  return cancel_exact_division(multiply_out(left, right));
}

}  // namespace

Polynomial::Polynomial(Expr expr) {
  if (expr.is_constant()) {
    constant = negatable(expr.value());
  } else if (is(expr, Kind::kSum)) {
    terms = expr.node()->terms;
    constant = expr.node()->constant;
  } else {
    terms.push_back({1, expr.node()});
  }
}

void Polynomial::add(const Polynomial& other, int64_t scale) { *this = plus(other, scale); }

Polynomial Polynomial::plus(const Polynomial& other, int64_t scale) const {
  Polynomial sum(add_scaled(constant, other.constant, scale));
  sum.terms.reserve(terms.size() + other.terms.size());
  auto mine = terms.begin();
  for (const Term& term : other.terms) {
    while (mine != terms.end() && mine->monomial->id < term.monomial->id) sum.terms.push_back(*mine++);
    const int64_t before = mine != terms.end() && mine->monomial == term.monomial ? (mine++)->coefficient : 0;
    const int64_t coefficient = add_scaled(before, term.coefficient, scale);
    if (coefficient != 0) sum.terms.push_back({coefficient, term.monomial});
  }
  sum.terms.insert(sum.terms.end(), mine, terms.end());
  return sum;
}

int64_t Polynomial::content() const {
  int64_t divisor = 0;
  for (const Term& term : terms) divisor = std::gcd(divisor, term.coefficient);
  return divisor;
}

void Polynomial::divide(int64_t divisor) {
  for (Term& term : terms) term.coefficient /= divisor;
  constant = lamina::floor_div(constant, divisor);
}

std::vector<Expr> Polynomial::common_factors() const {
  if (terms.empty()) return {};
  std::vector<Expr> common = factors_of(terms[0].monomial);
  for (size_t i = 1; i < terms.size() && !common.empty(); ++i) {
    common = shared_factors(common, factors_of(terms[i].monomial));
  }
  return common;
}

Polynomial Polynomial::cofactor(std::span<const Expr> factors) const {
  Polynomial rest;
  for (const Term& term : terms) {
    rest.add(monomial_of(remove_factors(factors_of(term.monomial), factors)), term.coefficient);
  }
  return rest;
}

Expr Polynomial::build() const {
  if (terms.empty()) return constant;
  if (terms.size() == 1 && terms[0].coefficient == 1 && constant == 0) return settle(terms[0].monomial);
  return settle(intern_sum(terms, constant));
}

Expr monomial_of(std::vector<Expr> factors) {
  if (factors.size() <= 1) return factors.empty() ? Expr(1) : factors[0];
  if (factors.size() > kMaxDegree) throw Overflow();
  std::sort(factors.begin(), factors.end(), precedes);
  return Expr::of(intern(Kind::kProduct, std::move(factors)));
}

std::vector<Expr> remove_factors(std::span<const Expr> factors, std::span<const Expr> removed) {
  std::vector<Expr> rest;
  std::set_difference(factors.begin(), factors.end(), removed.begin(), removed.end(),
                      std::back_inserter(rest), precedes);
  return rest;
}

std::vector<Expr> shared_factors(std::span<const Expr> a, std::span<const Expr> b) {
  return remove_factors(a, remove_factors(a, b));
}

bool is_exact_division(const Node* node) {
  if (node->kind != Kind::kDiv || is_constant_division(node)) return false;
  const Facts* remainder = intern(Kind::kMod, node->operands)->facts.get();
  return remainder != nullptr && remainder->range == Range{0, 0};
}

Polynomial multiply_out(const Polynomial& a, const Polynomial& b) {
  Polynomial result = b.times(a.constant);
  for (const Term& left : a.terms) {
    result.add(Expr::of(left.monomial), checked_mul(left.coefficient, b.constant));
    for (const Term& right : b.terms) {
      result.add(multiply_monomials(Expr::of(left.monomial), Expr::of(right.monomial)),
                 checked_mul(left.coefficient, right.coefficient));
    }
  }
  return result;
}

Expr operator+(Expr a, Expr b) { return apply(Operation::kAdd, build_sum, a, b); }
Expr operator-(Expr a, Expr b) { return apply(Operation::kSubtract, build_difference, a, b); }
Expr operator-(Expr a) { return Expr(0) - a; }
Expr operator*(Expr a, Expr b) { return apply(Operation::kMultiply, build_product, a, b); }

Expr product(std::span<const Expr> factors) {
  Expr result = 1;
  for (const Expr factor : factors) result = result * factor;
  return result;
}

int64_t common_factor(Expr expr) {
  const Polynomial sum(expr);
  return std::gcd(sum.content(), sum.constant);
}

}  // namespace lamina::sym
