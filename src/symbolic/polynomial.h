#pragma once

#include "symbolic/node.h"

namespace lamina::sym {

/// A sum being worked on. No number in it is INT64_MIN, so each can be negated.
struct Polynomial {
  /// In the order of their monomials' ids; no coefficient is zero.
  std::vector<Term> terms;
  int64_t constant = 0;

  Polynomial(Expr expr);                                      // NOLINT(*-explicit-*)
  Polynomial(int64_t value = 0) : Polynomial(Expr(value)) {}  // NOLINT(*-explicit-*)
  bool operator==(const Polynomial&) const = default;

  void add(const Polynomial& other, int64_t scale = 1);
  Polynomial plus(const Polynomial& other, int64_t scale = 1) const;
  Polynomial times(int64_t scale) const { return Polynomial().plus(*this, scale); }
  Polynomial without(const Term& term) const { return plus(Expr::of(term.monomial), -term.coefficient); }
  /// With `value` in place of the term's monomial.
  Polynomial with(const Term& term, Expr value) const { return without(term).plus(value, term.coefficient); }

  /// The greatest common divisor of the coefficients; 0 if there are none.
  int64_t content() const;
  /// `divisor` is positive and divides the content. The constant is rounded down.
  void divide(int64_t divisor);

  /// The factors that all terms share, whatever the constant.
  std::vector<Expr> common_factors() const;
  /// The terms, each without these common factors. The constant is dropped.
  Polynomial cofactor(std::span<const Expr> factors) const;

  Expr build() const;
};

inline std::vector<Expr> factors_of(const Node* monomial) {
  return members(Expr::of(monomial), Kind::kProduct);
}
/// The product of factors, with no facts applied.
Expr monomial_of(std::vector<Expr> factors);
/// `factors` less `removed`; both are in order, and may have repeats.
std::vector<Expr> remove_factors(std::span<const Expr> factors, std::span<const Expr> removed);
std::vector<Expr> shared_factors(std::span<const Expr> a, std::span<const Expr> b);
/// Whether the node is a division by a symbolic size that is known to leave no remainder.
bool is_exact_division(const Node* node);
Polynomial multiply_out(const Polynomial& a, const Polynomial& b);

}  // namespace lamina::sym
