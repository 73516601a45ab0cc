// Drawing facts from conditions.

#include "symbolic/learn.h"

#include <cstdlib>
#include <tuple>

#include "symbolic/logic.h"
#include "symbolic/range.h"

namespace lamina::sym {
namespace {

// These keep the cost of one condition independent of how many came before it.
constexpr size_t kMaxFactsInList = 8;
constexpr size_t kMaxRevisited = 24;
constexpr int kMaxSteps = 256;
constexpr size_t kMaxInequalityTerms = 16;

template <class T>
void remember(std::vector<T>& list, T item) {
  if (list.size() == kMaxFactsInList) list.erase(list.begin());
  list.push_back(item);
}

bool holds_node(const Polynomial& sum, const Node* wanted) {
  bool found = false;
  for (const Term& term : sum.terms) {
    walk(term.monomial, [&](const Node* node) {
      found |= node == wanted;
      return !found && node->depth > wanted->depth;
    });
  }
  return found;
}

/// Each method that returns bool returns false on finding a contradiction.
class Learner {
 public:
  /// `level` is the latest symbol that must be known before the condition can be checked.
  Learner(State& state, SymbolId level) : state_(state), level_(level) {}

  bool learn(Expr condition) {
    try {
      condition = truth(condition);
      if (condition.is_constant()) return proven(condition);
      return steps_++ >= kMaxSteps || draw(condition.node());
    } catch (const Overflow&) {
      // Drawing less from a condition is always sound.
      return true;
    }
  }

  /// Learns again the recent conditions on these symbols that new facts have simplified.
  bool revisit(std::uint64_t symbol_bits, size_t count) {
    for (size_t i = count - std::min(count, kMaxRevisited); i < count; ++i) {
      const auto [condition, level] = state_.pending[i];
      if ((condition->symbol_bits & symbol_bits) == 0) continue;
      const ScopedValue later(level_, std::max(level_, level));
      try {
        if (!learn(rebuild(condition, [](Expr operand) { return refresh(operand); }))) return false;
      } catch (const Overflow&) {
        continue;
      }
    }
    return true;
  }

 private:
  bool may_affect(const Node* node) const { return node->latest == level_ || level_ < state_.input_count; }

  bool draw(const Node* condition) {
    if (condition->kind == Kind::kAnd) {
      const std::vector<Expr>& parts = condition->operands;
      return std::all_of(parts.begin(), parts.end(), [&](Expr part) { return learn(part); });
    }
    if (!may_affect(condition)) return true;
    const Expr expr = Expr::of(condition);
    const Expr opposite = logical_not(expr);
    const Polynomial sum = condition->kind == Kind::kOr ? Polynomial() : Polynomial(condition->operands[0]);
    const bool is_bound =
        condition->kind != Kind::kNonZero && sum.terms.size() == 1 &&
        (sum.terms[0].monomial->kind == Kind::kSymbol || sum.terms[0].monomial->kind == Kind::kQuotient);
    if (!is_bound) {
      // The search needs the condition undecided, so it comes before the condition is recorded.
      if (condition->earliest == condition->latest && !draw_for_symbol(expr)) return false;
      if (const Expr simpler = refresh(expr); simpler != expr) return learn(simpler);
      record(condition, opposite);
    }
    if (condition->kind == Kind::kNonNegative) return draw_inequality(sum);
    if (condition->kind != Kind::kZero) return true;
    if (const Term* term = choose_eliminated(sum)) return eliminate(sum, *term);
    return draw_inequality(sum) && draw_inequality(sum.times(-1));
  }

  void record(const Node* condition, Expr opposite) {
    state_.edit(condition).range = exactly(1);
    if (!opposite.is_constant() && may_affect(opposite.node()))
      state_.edit(opposite.node()).range = exactly(0);
    if (condition->kind == Kind::kOr) remember(state_.edit(condition->operands[0].node()).clauses, condition);
    state_.pending.push_back({condition, level_});
  }

  bool draw_for_symbol(Expr condition) {
    const Node* symbol = state_.symbols[condition.node()->latest].node;
    std::optional<std::vector<bool>> residues = search_residues(condition, symbol);
    if (!residues) return narrow(symbol, search_bounds(condition, symbol));
    const std::optional<Congruence> congruence = covering_congruence(*residues);
    if (!congruence) return false;
    state_.edit(symbol).residues = std::move(*residues);
    if (congruence->modulus == known_congruence(symbol).modulus) return true;

    const Node* quotient =
        intern(Kind::kQuotient, {Expr::of(symbol), congruence->modulus, congruence->remainder});
    Facts& facts = state_.edit(symbol);
    facts.quotient = quotient;
    facts.replacement = Expr::of(intern_sum({{congruence->modulus, quotient}}, congruence->remainder));
    return narrow(symbol, {});
  }

  bool narrow(const Node* node, Range range) {
    if (node->kind == Kind::kQuotient) {
      const int64_t modulus = node->operands[1].value();
      return narrow(node->operands[0].node(), range * exactly(modulus) + Range{0, modulus - 1});
    }
    const Range before = bounds(Expr::of(node));
    range = align(intersect(range, before), known_congruence(node));
    if (range.min > range.max) return false;
    if (range != before) state_.edit(node).range = range;
    return true;
  }

  /// `sum >= 0` bounds each term by the most that the others can be.
  bool draw_inequality(const Polynomial& sum) {
    if (sum.terms.size() > kMaxInequalityTerms) return true;
    for (const Term& term : sum.terms) {
      if (!may_affect(term.monomial)) continue;
      const int64_t least = lower_bound(sum.without(term).times(-1));
      if (least == Range::kNoMin) continue;
      const int64_t bound = lamina::ceil_div(least, std::abs(term.coefficient));
      if (!narrow(term.monomial, term.coefficient > 0 ? Range{.min = bound} : Range{.max = -bound}))
        return false;
    }
    if (sum.terms.size() < 2) return true;
    const Expr known = Expr::of(intern_sum(sum.terms, sum.constant));
    for (const Term& term : sum.terms) {
      if (may_affect(term.monomial)) remember(state_.edit(term.monomial).inequalities, known);
    }
    return true;
  }

  /// The atom that `sum == 0` is best solved for, if any.
  const Term* choose_eliminated(const Polynomial& sum) const {
    if (sum.terms.size() < 2 || sum.terms.size() > kMaxInequalityTerms) return nullptr;
    const auto merit = [&](const Term& term) {
      const Kind kind = term.monomial->kind;
      const Polynomial value = sum.without(term).times(-term.coefficient);
      const bool positive =
          std::all_of(value.terms.begin(), value.terms.end(), [](Term t) { return t.coefficient > 0; });
      return std::tuple(kind == Kind::kBroadcast, kind == Kind::kSymbol || kind == Kind::kQuotient, positive,
                        value.constant >= 0, term.monomial->latest, term.monomial->id);
    };
    const Term* best = nullptr;
    for (const Term& term : sum.terms) {
      const Node* atom = term.monomial;
      if (std::abs(term.coefficient) != 1 || atom->kind == Kind::kProduct || is_condition(Expr::of(atom)) ||
          !may_affect(atom) || holds_node(sum.without(term), atom)) {
        continue;
      }
      if (best == nullptr || merit(term) > merit(*best)) best = &term;
    }
    return best;
  }

  bool eliminate(const Polynomial& sum, const Term& term) {
    const Expr value = sum.without(term).times(-term.coefficient).build();
    const Range range = bounds(Expr::of(term.monomial));
    state_.edit(term.monomial).replacement = value;
    // The value inherits the atom's bounds.
    return (range.min == Range::kNoMin || learn(less_equal(range.min, value))) &&
           learn(less_equal(value, range.max));
  }

  State& state_;
  SymbolId level_;
  int steps_ = 0;
};

}  // namespace

bool learn(Expr condition) {
  const Node* node = condition.node();
  if (node == nullptr) return !refuted(condition);
  State& state = *node->state;
  const State::Checkpoint before = state.checkpoint();
  Learner learner(state, node->latest);
  if (!learner.learn(condition)) return false;
  std::uint64_t changed = 0;
  for (size_t i = before.edits; i < state.edits.size(); ++i) changed |= state.edits[i].node->symbol_bits;
  if (node->latest >= state.input_count) changed &= state.symbols[node->latest].node->symbol_bits;
  return changed == 0 || learner.revisit(changed, before.pending);
}

}  // namespace lamina::sym
