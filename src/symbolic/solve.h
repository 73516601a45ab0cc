#pragma once

#include "symbolic/context.h"

namespace lamina::sym {

/// For a condition that holds up to some value of a symbol and never after: the first value at which it
/// fails. Knows linear comparisons, and conjunctions of them.
std::optional<Expr> first_failing(Context& context, Expr condition, SymbolId symbol);

}  // namespace lamina::sym
