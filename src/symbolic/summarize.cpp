// The short list of rules that users see.

#include <set>
#include <utility>

#include "symbolic/cases.h"
#include "symbolic/learn.h"
#include "symbolic/logic.h"
#include "symbolic/range.h"

namespace lamina::sym {
namespace {

// How many other rules on each of its symbols are tried as the reason to drop a rule.
constexpr size_t kMaxWitnesses = 12;

/// Sets all facts aside for its lifetime, so that no rule is simplified by what was drawn from it.
class Amnesia {
 public:
  explicit Amnesia(State& state)
      : state_(state),
        edits_(std::exchange(state.edits, {})),
        pending_(std::exchange(state.pending, {})),
        epoch_(std::exchange(state.epoch, ++state.last_epoch)) {
    std::for_each(edits_.rbegin(), edits_.rend(),
                  [](State::Edit& edit) { std::swap(edit.node->facts, edit.facts); });
  }
  ~Amnesia() {
    state_.roll_back({0, 0, epoch_});
    for (State::Edit& edit : edits_) std::swap(edit.node->facts, edit.facts);
    state_.edits = std::move(edits_);
    state_.pending = std::move(pending_);
  }
  Amnesia(const Amnesia&) = delete;
  Amnesia& operator=(const Amnesia&) = delete;

 private:
  State& state_;
  std::vector<State::Edit> edits_;
  std::vector<State::Pending> pending_;
  Epoch epoch_;
};

Expr simplified(Expr condition) {
  try {
    return truth(condition);
  } catch (const Overflow&) {
    return condition;
  }
}

/// Learns a condition, and appends those parts of it that were not yet known. False on a contradiction.
bool learn_news(Expr condition, std::vector<Expr>& news) {
  for (const Expr part : members(simplified(condition), Kind::kAnd)) {
    const Expr rule = simplified(part);
    if (proven(rule)) continue;
    news.push_back(rule);
    if (!learn(rule)) return false;
  }
  return true;
}

struct SymbolFacts {
  Expr symbol;
  Range range;
  Congruence congruence;
};

/// To be called with no facts present, so that only what the declared range says is left out.
void state_as_rules(const SymbolFacts& facts, std::vector<Expr>& rules) {
  const auto& [symbol, range, congruence] = facts;
  if (is_single(range)) {
    rules.push_back(equal(symbol, range.min));
    return;
  }
  rules.push_back(equal(mod(symbol, congruence.modulus), congruence.remainder));
  rules.push_back(less_equal(range.min, symbol));
  rules.push_back(less_equal(symbol, range.max));
}

/// Drops the rules that others imply. A rule that presumes another is never the reason to drop one.
void drop_implied(Context& context, std::vector<Expr>& rules) {
  std::vector<std::vector<size_t>> witnesses(context.symbol_count());
  for (size_t i = 0; i < rules.size(); ++i) {
    if (rules[i].node()->presumes) continue;
    const SymbolId latest = latest_symbol(rules[i]);
    for (const SymbolId symbol : symbols_of(rules[i])) {
      // Learning the rule would say nothing about this symbol.
      if (symbol != latest && latest >= rules[i].node()->state->input_count) continue;
      if (witnesses[symbol].size() < kMaxWitnesses) witnesses[symbol].push_back(i);
    }
  }
  for (size_t i = 0; i < rules.size(); ++i) {
    std::set<size_t> reasons;
    for (const SymbolId symbol : symbols_of(rules[i]))
      reasons.insert(witnesses[symbol].begin(), witnesses[symbol].end());
    reasons.erase(i);
    // The bounds of their other symbols count too: `a + b <= 8` and `b >= 1` give `a <= 7`.
    for (const size_t reason : std::vector(reasons.begin(), reasons.end())) {
      for (const SymbolId symbol : symbols_of(rules[reason])) {
        for (const size_t other : witnesses[symbol]) {
          const Node* node = rules[other].node();
          if (other != i && node != nullptr && node->earliest == node->latest) reasons.insert(other);
        }
      }
    }
    if (reasons.empty()) continue;
    const Context::Scope scope(context);
    const bool consistent =
        std::all_of(reasons.begin(), reasons.end(), [&](size_t other) { return learn(rules[other]); });
    if (consistent && proven(simplified(rules[i]))) rules[i] = 1;
  }
  std::erase_if(rules, proven);
}

/// Drops the rules that say less than the assumptions do.
void drop_weaker(Context& context, std::vector<Expr>& rules, std::span<const Expr> assumed) {
  if (assumed.empty()) return;
  std::vector<Expr> parts;
  for (const Expr condition : assumed) {
    for (const Expr part : members(simplified(condition), Kind::kAnd)) parts.push_back(part);
  }
  const Context::Scope scope(context);
  if (!std::all_of(parts.begin(), parts.end(), learn)) return;
  std::erase_if(rules, [&](Expr rule) {
    return std::find(parts.begin(), parts.end(), rule) == parts.end() && proven(simplified(rule));
  });
}

/// Gives each divisor that may be zero another value there. Some other rule refuses that case, if it matters.
Expr guarded(Expr rule) {
  return transform(rule, [](const Node* node, FunctionRef<Expr(Expr)> image) {
    if (!node->presumes) return Expr::of(node);
    if (node->kind == Kind::kSum) {
      Polynomial sum(node->constant);
      for (const Term& term : node->terms) sum.add(image(Expr::of(term.monomial)), term.coefficient);
      return Expr::of(intern_sum(sum.terms, sum.constant));
    }
    // Nothing is simplified here, for that would take the divisors for granted again.
    std::vector<Expr> operands = node->operands;
    for (Expr& operand : operands) operand = image(operand);
    if (node->kind == Kind::kDiv || node->kind == Kind::kMod) {
      Expr& divisor = operands[1];
      // The text of a Quotient stays within its bounds only where the remainder is right.
      const Range range = !divisor.is_constant() && divisor.node()->presumes ? Range{} : bounds(divisor);
      if (range.min == 0) {
        divisor = Expr::of(intern(Kind::kMax, {divisor, 1}));
      } else if (contains(range, 0)) {
        divisor = Expr::of(intern(Kind::kSelect, {Expr::of(intern(Kind::kZero, {divisor})), 1, divisor}));
      }
    }
    return Expr::of(intern(node->kind, std::move(operands)));
  });
}

/// To be called with no facts present.
std::vector<Expr> state_plainly(Context& context, const State& state, std::span<const Expr> learnt) {
  // Find all that the conditions say about each symbol alone.
  std::vector<Expr> conditions;
  std::vector<SymbolFacts> symbol_facts;
  {
    const Context::Scope scope(context);
    for (const Expr condition : learnt) {
      if (!learn_news(condition, conditions)) return {0};
    }
    for (const State::Symbol& entry : state.symbols) {
      const Expr bare = Expr::of(entry.node);
      if (entry.node->facts) symbol_facts.push_back({bare, bounds(bare), known_congruence(entry.node)});
    }
  }

  // State that first, and then whatever the conditions add to it.
  std::vector<Expr> rules;
  for (const SymbolFacts& facts : symbol_facts) state_as_rules(facts, rules);
  std::erase_if(rules, proven);
  {
    const Context::Scope scope(context);
    if (!std::all_of(rules.begin(), rules.end(), sym::learn)) return {0};
    for (const Expr condition : conditions) {
      if (!learn_news(condition, rules)) return {0};
    }
  }

  drop_implied(context, rules);
  return rules;
}

}  // namespace

std::vector<Expr> summarize(Context& context, std::span<const Expr> learnt, std::span<const Expr> assumed) {
  if (context.symbol_count() == 0)
    return std::vector<Expr>(std::any_of(learnt.begin(), learnt.end(), refuted) ? 1 : 0, Expr(0));
  State& state = *context.symbol(0).node()->state;
  const Amnesia amnesia(state);
  std::vector<Expr> rules = state_plainly(context, state, learnt);
  if (rules == std::vector<Expr>{0}) return rules;
  if (restate_by_cases(context, rules, assumed)) rules = state_plainly(context, state, rules);
  if (rules == std::vector<Expr>{0}) return rules;
  drop_weaker(context, rules, assumed);
  for (Expr& rule : rules) rule = guarded(rule);
  return rules;
}

void keep_independent(std::span<Expr> conditions) {
  if (conditions.empty()) return;
  State& state = *conditions[0].node()->state;
  const Amnesia amnesia(state);
  const auto sweep = [&](auto next, auto end) {
    const State::Checkpoint before = state.checkpoint();
    for (; next != end; ++next) {
      // What presumes a rule means nothing without it.
      if (next->is_constant() || next->node()->presumes) continue;
      if (proven(simplified(*next))) *next = 1;
      if (!learn(*next)) break;
    }
    state.roll_back(before);
  };
  sweep(conditions.begin(), conditions.end());
  sweep(conditions.rbegin(), conditions.rend());
  for (Expr& condition : conditions) condition = guarded(condition);
}

std::vector<Expr> Context::summarize(std::span<const Expr> learnt) {
  return sym::summarize(*this, learnt, {});
}

}  // namespace lamina::sym
