#include "symbolic/solve.h"

#include "symbolic/node.h"

namespace lamina::sym {

std::optional<Expr> first_failing(Context& context, Expr condition, SymbolId symbol) {
  if (condition.is_constant()) return std::nullopt;
  const Node& node = *condition.node();
  if (node.kind == Kind::kAnd) {
    std::optional<Expr> earliest;
    for (const Expr part : node.operands) {
      const std::optional<Expr> end = first_failing(context, part, symbol);
      if (!end) return std::nullopt;
      earliest = earliest ? min(*earliest, *end) : *end;
    }
    return earliest;
  }
  if (node.kind != Kind::kNonNegative) return std::nullopt;
  const Expr margin = node.operands[0];
  const Expr start = context.substitute(margin, symbol, 0);
  const Expr fall = start - context.substitute(margin, symbol, 1);
  if (!proven(less(0, fall)) || margin != start - fall * context.symbol(symbol)) return std::nullopt;
  return floor_div(start, fall) + 1;
}

std::optional<Expr> zero_side(Expr condition) {
  if (condition.is_constant() || condition.node()->kind != Kind::kZero) return std::nullopt;
  return condition.node()->operands[0];
}

}  // namespace lamina::sym
