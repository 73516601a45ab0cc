#pragma once

#include "symbolic/context.h"

namespace lamina::sym {

/// As Context::summarize, but where some condition of `assumed` is false, the result may accept more than
/// `learnt` does, if that makes it shorter.
std::vector<Expr> summarize(Context& context, std::span<const Expr> learnt, std::span<const Expr> assumed);

/// Sets to 1 each of the conditions, none constant, that the others imply without any fact. Makes the rest
/// safe to evaluate at any sizes, by giving a divisor another value where it is zero.
void keep_independent(std::span<Expr> conditions);

/// Restates rules that hold alternatives, minima, maxima and the like as the cases that they allow, where
/// that is shorter. To be called with no facts present. Returns whether it changed anything.
bool restate_by_cases(Context& context, std::vector<Expr>& rules, std::span<const Expr> assumed);

/// For each broadcast within `dim` of one symbol with clamped sizes, such as slices: that the result is the
/// symbol.
std::vector<Expr> unstretched_symbols(Expr dim);

}  // namespace lamina::sym
