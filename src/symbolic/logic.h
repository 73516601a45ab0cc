#pragma once

#include "symbolic/polynomial.h"

namespace lamina::sym {

// comparison.cpp

Expr is_zero(Polynomial sum);
Expr is_non_negative(Polynomial sum);
/// The opposite of a comparison.
Expr negate_comparison(const Node* comparison);
/// `size == target or size == 1`
Expr stretches_to(Expr size, Expr target);

// logic.cpp

/// The refreshed condition `expr != 0`.
Expr truth(Expr expr);
/// Whether a cheap test shows that one condition implies another.
bool implies(Expr premise, Expr conclusion);
/// `select` of conditions, written with `and` and `or`.
Expr either_case(Expr condition, Expr if_true, Expr if_false);

}  // namespace lamina::sym
