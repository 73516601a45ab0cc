// Applying facts to expressions.

#include "symbolic/node.h"
#include "symbolic/polynomial.h"
#include "symbolic/range.h"

namespace lamina::sym {
namespace {

// Only a long chain of substitutions goes deeper. Leaving its end unrefreshed is still correct.
constexpr int kMaxRefreshDepth = 1500;

Expr apply_facts(const Node* node) {
  const Range range = bounds(Expr::of(node));
  if (is_single(range)) return range.min;
  // Later facts can make a replacement lead back to the node that it replaces.
  if (!node->facts || !node->facts->replacement || node->replacing) return Expr::of(node);
  const ScopedValue guard(node->replacing, true);
  return refresh(*node->facts->replacement);
}

/// Whether facts treat the node as a variable, and not as a function of its operands.
bool is_variable(const Node* node) {
  if (node->kind != Kind::kQuotient) return node->kind == Kind::kSymbol;
  const Facts* facts = node->operands[0].node()->facts.get();
  return facts != nullptr && facts->quotient == node;
}

Expr fold(const Node* node, Expr (*combine)(Expr, Expr), FunctionRef<Expr(Expr)> image) {
  Expr result = image(node->operands[0]);
  for (size_t i = 1; i < node->operands.size(); ++i) result = combine(result, image(node->operands[i]));
  return result;
}

using Images = std::unordered_map<const Node*, Expr>;

Expr image_of(Expr expr, Rule rule, Images& images) {
  if (expr.is_constant()) return expr;
  if (const auto found = images.find(expr.node()); found != images.end()) return found->second;
  const Expr image = rule(expr.node(), [&](Expr operand) { return image_of(operand, rule, images); });
  return images[expr.node()] = image;
}

std::uint64_t key_of(Expr expr) { return expr.is_constant() ? ~expr.value() : expr.node()->id; }

}  // namespace

Expr settle(const Node* node) {
  const Expr result = apply_facts(node);
  node->refreshed = {node->state->epoch, result};
  return result;
}

Expr refresh(Expr expr) {
  const Node* node = expr.node();
  if (node == nullptr) return expr;
  State& state = *node->state;
  if (node->refreshed.epoch == state.epoch) return node->refreshed.value;
  if (state.refresh_depth >= kMaxRefreshDepth) return expr;
  const ScopedValue depth(state.refresh_depth, state.refresh_depth + 1);
  if (is_variable(node)) return settle(node);

  Expr result = rebuild(node, [](Expr operand) { return refresh(operand); });
  if (node->facts && result != expr && !result.is_constant()) {
    // What was learnt about the old form holds for the new one.
    if (const Expr known = apply_facts(node); known != expr) result = known;
  }
  node->refreshed = {state.epoch, result};
  return result;
}

Expr rebuild(const Node* node, FunctionRef<Expr(Expr)> image) {
  const auto operand = [&](size_t i) { return image(node->operands[i]); };
  switch (node->kind) {
    case Kind::kSymbol: break;
    case Kind::kSum: {
      Polynomial sum(node->constant);
      for (const Term& term : node->terms) sum.add(refresh(image(Expr::of(term.monomial))), term.coefficient);
      return sum.build();
    }
    case Kind::kProduct: return fold(node, operator*, image);
    case Kind::kQuotient:
    case Kind::kDiv: {
      const Expr dividend = operand(0);
      return floor_div(dividend, operand(1));
    }
    case Kind::kMod: return fold(node, mod, image);
    case Kind::kMin: return fold(node, min, image);
    case Kind::kMax: return fold(node, max, image);
    case Kind::kBroadcast: return fold(node, broadcast, image);
    case Kind::kSelect: {
      const Expr condition = operand(0);
      if (condition.is_constant()) return operand(refuted(condition) ? 2 : 1);
      const Expr if_true = operand(1);
      return select(condition, if_true, operand(2));
    }
    case Kind::kNonNegative: return less_equal(0, operand(0));
    case Kind::kZero: return equal(operand(0), 0);
    case Kind::kNonZero: return not_equal(operand(0), 0);
    case Kind::kAnd: return fold(node, logical_and, image);
    case Kind::kOr: return fold(node, logical_or, image);
  }
  return refresh(Expr::of(node));
}

Expr transform(Expr expr, Rule rule) {
  Images images;
  return image_of(expr, rule, images);
}

Expr apply(Operation operation, Expr (*build)(Expr, Expr), Expr a, Expr b) {
  if (a.is_constant() && b.is_constant()) return build(a, b);
  State& state = *(a.is_constant() ? b : a).node()->state;
  const std::uint64_t key = (key_of(a) * 1000003 + key_of(b)) * 31 + static_cast<std::uint64_t>(operation);
  constexpr size_t kResults = 1024;
  state.results.resize(kResults);
  State::Result& slot = state.results[((key * 0x9e3779b97f4a7c15U) >> 40) % kResults];
  if (slot.epoch == state.epoch && slot.operation == operation && slot.a == a && slot.b == b)
    return slot.value;

  const Expr fresh_a = refresh(a);
  const Expr value = build(fresh_a, refresh(b));
  // Inside a case analysis, less effort goes into simplifying.
  if (state.case_depth == 0) slot = {state.epoch, operation, a, b, value};
  return value;
}

}  // namespace lamina::sym
