// The short list of rules that users see.

#include <utility>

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
    for (auto edit = edits_.rbegin(); edit != edits_.rend(); ++edit)
      std::swap(edit->node->facts, edit->facts);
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
    const Context::Scope scope(context);
    bool consistent = true;
    for (const SymbolId symbol : symbols_of(rules[i])) {
      for (const size_t other : witnesses[symbol])
        consistent = consistent && (other == i || learn(rules[other]));
    }
    if (consistent && proven(simplified(rules[i]))) rules[i] = 1;
  }
  std::erase_if(rules, proven);
}

/// Gives each divisor that may be zero another value there. Some other rule refuses that case, if it matters.
Expr guard_divisors(Expr rule) {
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

}  // namespace

std::vector<Expr> Context::summarize(std::span<const Expr> learnt) {
  const Amnesia amnesia(*state_);

  // Find all that the conditions say about each symbol alone.
  std::vector<Expr> conditions;
  std::vector<SymbolFacts> symbol_facts;
  {
    const Scope scope(*this);
    for (const Expr condition : learnt) {
      if (!learn_news(condition, conditions)) return {0};
    }
    for (const State::Symbol& entry : state_->symbols) {
      const Expr bare = Expr::of(entry.node);
      if (entry.node->facts) symbol_facts.push_back({bare, bounds(bare), known_congruence(entry.node)});
    }
  }

  // State that first, and then whatever the conditions add to it.
  std::vector<Expr> rules;
  for (const SymbolFacts& facts : symbol_facts) state_as_rules(facts, rules);
  std::erase_if(rules, proven);
  {
    const Scope scope(*this);
    if (!std::all_of(rules.begin(), rules.end(), sym::learn)) return {0};
    for (const Expr condition : conditions) {
      if (!learn_news(condition, rules)) return {0};
    }
  }

  drop_implied(*this, rules);
  for (Expr& rule : rules) rule = guard_divisors(rule);
  return rules;
}

}  // namespace lamina::sym
