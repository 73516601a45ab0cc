#pragma once

#include "symbolic/context.h"

namespace lamina::sym {

/// For a condition that holds up to some value of a symbol and never after: the first value at which it
/// fails. Knows linear comparisons, and conjunctions of them.
std::optional<Expr> first_failing(Context& context, Expr condition, SymbolId symbol);

/// For an equation: the expression that it says is zero.
std::optional<Expr> zero_side(Expr condition);

}  // namespace lamina::sym
