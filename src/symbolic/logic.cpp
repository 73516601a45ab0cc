// And, or and not.

#include "symbolic/logic.h"

#include "symbolic/range.h"

namespace lamina::sym {
namespace {

// Operands are compared in pairs, so a longer set is nested in another instead of flattened into it.
constexpr size_t kMaxSetSize = 32;
constexpr int kMaxImplicationSteps = 24;

/// A comparison, or its opposite, that need not exist as a node.
struct Literal {
  Kind kind;
  Polynomial sum;
};

Literal literal(Expr comparison, bool holds) {
  const Kind kind = comparison.node()->kind;
  const Polynomial sum(comparison.node()->operands[0]);
  if (holds) return {kind, sum};
  if (kind == Kind::kNonNegative) return {kind, Polynomial(-1).plus(sum, -1)};
  return {kind == Kind::kZero ? Kind::kNonZero : Kind::kZero, sum};
}

bool follows(const Literal& premise, const Literal& conclusion) {
  if (premise.kind == conclusion.kind && premise.sum == conclusion.sum) return true;
  if (premise.kind == Kind::kNonZero) return false;
  const auto at_least = [&](int64_t sign, int64_t bound) {
    const Polynomial sum = conclusion.sum.times(sign);
    return lower_bound(sum.plus(premise.sum, -1)) >= bound ||
           (premise.kind == Kind::kZero && lower_bound(sum.plus(premise.sum)) >= bound);
  };
  if (conclusion.kind == Kind::kNonNegative) return at_least(1, 0);
  if (conclusion.kind == Kind::kNonZero) return at_least(1, 1) || at_least(-1, 1);
  return at_least(1, 0) && at_least(-1, 0);
}

/// A condition, or its opposite.
struct Claim {
  Expr condition;
  bool holds;

  bool is_conjunction() const { return is(condition, holds ? Kind::kAnd : Kind::kOr); }
  bool is_disjunction() const { return is(condition, holds ? Kind::kOr : Kind::kAnd); }
};

class Implication {
 public:
  bool shows(Claim premise, Claim conclusion) {
    if (premise.condition == conclusion.condition) return premise.holds == conclusion.holds;
    if ((premise.condition.node()->symbol_bits & conclusion.condition.node()->symbol_bits) == 0) return false;
    if (steps_++ >= kMaxImplicationSteps) return false;
    const auto from_part = [&](Expr part) { return shows({part, premise.holds}, conclusion); };
    const auto to_part = [&](Expr part) { return shows(premise, {part, conclusion.holds}); };
    const std::vector<Expr>& given = premise.condition.node()->operands;
    const std::vector<Expr>& wanted = conclusion.condition.node()->operands;
    if (premise.is_disjunction()) return std::all_of(given.begin(), given.end(), from_part);
    if (conclusion.is_conjunction()) return std::all_of(wanted.begin(), wanted.end(), to_part);
    if (conclusion.is_disjunction()) return std::any_of(wanted.begin(), wanted.end(), to_part);
    if (premise.is_conjunction()) return std::any_of(given.begin(), given.end(), from_part);
    try {
      return follows(literal(premise.condition, premise.holds),
                     literal(conclusion.condition, conclusion.holds));
    } catch (const Overflow&) {
      return false;
    }
  }

 private:
  int steps_ = 0;
};

bool shows(Claim premise, Claim conclusion) { return Implication().shows(premise, conclusion); }

bool includes_learnt_clause(const std::vector<Expr>& alternatives) {
  for (const Expr alternative : alternatives) {
    const Facts* facts = alternative.node()->facts.get();
    if (facts == nullptr) continue;
    for (const Node* clause : facts->clauses) {
      if (includes(alternatives, clause->operands)) return true;
    }
  }
  return false;
}

/// Reads an `or` as the opposite of an `and` of opposites, so that one routine builds both.
Expr join(Kind kind, Expr a, Expr b) {
  const bool sense = kind == Kind::kAnd;
  const Expr neutral = sense ? 1 : 0;
  const Expr decided = sense ? 0 : 1;
  a = truth(a);
  b = truth(b);
  if (a == neutral || a == b) return b;
  if (b == neutral) return a;
  if (a == decided || b == decided || shows({a, sense}, {b, !sense}) || shows({b, sense}, {a, !sense}))
    return decided;

  const auto parts = [&](Expr side) {
    return side.node()->operands.size() < kMaxSetSize ? members(side, kind) : std::vector<Expr>{side};
  };
  if (precedes(b, a)) std::swap(a, b);
  std::vector<Expr> set = parts(a);
  for (const Expr added : parts(b)) {
    if (std::any_of(set.begin(), set.end(), [&](Expr old) { return shows({old, sense}, {added, sense}); }))
      continue;
    std::erase_if(set, [&](Expr old) { return shows({added, sense}, {old, sense}); });
    set.push_back(added);
  }
  sort_unique(set);
  if (set.size() == 1) return set[0];
  if (kind == Kind::kOr && includes_learnt_clause(set)) return 1;
  return settle(intern(kind, std::move(set)));
}

Expr build_and(Expr a, Expr b) { return join(Kind::kAnd, a, b); }
Expr build_or(Expr a, Expr b) { return join(Kind::kOr, a, b); }

}  // namespace

Expr truth(Expr expr) {
  expr = refresh(expr);
  if (expr.is_constant()) return expr != 0;
  return is_condition(expr) ? expr : not_equal(expr, 0);
}

bool implies(Expr premise, Expr conclusion) {
  if (premise.is_constant() || conclusion.is_constant()) return refuted(premise) || proven(conclusion);
  return shows({premise, true}, {conclusion, true});
}

Expr either_case(Expr condition, Expr if_true, Expr if_false) {
  if (if_true == if_false) return if_true;
  if (proven(if_true)) return logical_or(condition, if_false);
  const Expr opposite = logical_not(condition);
  if (proven(if_false)) return logical_or(opposite, if_true);
  const Expr taken = logical_and(condition, if_true);
  return logical_or(taken, logical_and(opposite, if_false));
}

Expr logical_and(Expr a, Expr b) { return apply(Operation::kAnd, build_and, a, b); }
Expr logical_or(Expr a, Expr b) { return apply(Operation::kOr, build_or, a, b); }

Expr logical_not(Expr a) {
  a = refresh(a);
  if (!is_condition(a)) return equal(a, 0);
  const Node* node = a.node();
  if (node->negation.epoch == node->state->epoch) return node->negation.value;
  Expr result = node->kind == Kind::kOr ? 1 : 0;
  if (is_comparison(a)) {
    result = negate_comparison(node);
  } else {
    const auto combine = node->kind == Kind::kOr ? logical_and : logical_or;
    for (const Expr operand : node->operands) result = combine(result, logical_not(operand));
  }
  node->negation = {node->state->epoch, result};
  return result;
}

}  // namespace lamina::sym
