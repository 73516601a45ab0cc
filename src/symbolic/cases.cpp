// Case analysis. Rules are split on the comparisons within them until each is decided; the cases in which all
// hold are then made as wide, and as few, as they can be.

#include "symbolic/cases.h"

#include <map>
#include <numeric>

#include "symbolic/learn.h"
#include "symbolic/logic.h"
#include "symbolic/range.h"

namespace lamina::sym {
namespace {

constexpr size_t kMaxRules = 32;
constexpr size_t kMaxCases = 12;
constexpr int kMaxDepth = 16;
constexpr int kMaxRuleDepth = 40;
/// For all the rules of a model together.
constexpr int kMaxSplits = 2000;

/// Comparisons that all hold.
using Case = std::vector<Expr>;

bool is_choice(const Node* node) { return node->kind >= Kind::kMin && node->kind <= Kind::kSelect; }

/// The shallowest node within `expr` that passes the test.
const Node* find_innermost(Expr expr, bool (*test)(const Node*)) {
  const Node* found = nullptr;
  walk(expr.node(), [&](const Node* node) {
    if (test(node) && (found == nullptr || node->depth < found->depth)) found = node;
    return true;
  });
  return found;
}

bool has_cases(Expr rule) { return is(rule, Kind::kOr) || find_innermost(rule, is_choice) != nullptr; }

/// Simplifying takes for granted that divisors are not zero, so a case could lose the condition that says so.
bool may_divide_by_zero(Expr rule) {
  return rule.node()->presumes && find_innermost(rule, [](const Node* node) {
                                    return (node->kind == Kind::kMod || node->kind == Kind::kDiv) &&
                                           contains(bounds(node->operands[1]), 0);
                                  }) != nullptr;
}

/// A comparison, free of choices, that bears on an undecided condition; a constant if none is found.
Expr next_question(Expr condition) {
  for (int step = 0; step < kMaxRuleDepth && !condition.is_constant(); ++step) {
    const std::vector<Expr>& parts = condition.node()->operands;
    if (!is_comparison(condition)) {
      // The longest plain part is usually the general case, and covers the most.
      const auto merit = [](Expr part) { return std::pair(!has_cases(part), printed_size(part)); };
      condition =
          *std::max_element(parts.begin(), parts.end(), [&](Expr a, Expr b) { return merit(a) < merit(b); });
      continue;
    }
    const Node* choice = find_innermost(condition, is_choice);
    if (choice == nullptr) return condition;
    const std::vector<Expr>& operands = choice->operands;
    condition = choice->kind == Kind::kSelect      ? operands[0]
                : choice->kind == Kind::kBroadcast ? equal(operands[0], 1)
                                                   : less_equal(operands[0], operands[1]);
  }
  return 0;
}

bool learn_all(std::span<const Expr> conditions) {
  return std::all_of(conditions.begin(), conditions.end(), learn);
}

Expr all_of(const Case& conditions) {
  return std::accumulate(conditions.begin(), conditions.end(), Expr(1), logical_and);
}

Expr any_of(std::span<const Case> cases) {
  Expr any = 0;
  for (const Case& one : cases) any = logical_or(any, all_of(one));
  return any;
}

/// 0 if some rule is refuted, else the first that is undecided, else 1.
Expr first_open(std::span<const Expr> rules) {
  Expr open = 1;
  for (const Expr rule : rules) {
    const Expr now = truth(rule);
    if (refuted(now)) return 0;
    if (proven(open)) open = now;
  }
  return open;
}

int64_t total_size(std::span<const Expr> rules) {
  int64_t size = 0;
  for (const Expr rule : rules) size += std::min(printed_size(rule), kMaxPrintedSize);
  return size;
}

class CaseFinder {
 public:
  CaseFinder(Context& context, std::span<const Expr> assumed) : context_(context), assumed_(assumed) {}

  /// Conditions that are equivalent to the rules under the present facts; nothing if none shorter are found.
  std::optional<std::vector<Expr>> restate(std::span<const Expr> rules) {
    std::vector<Case> narrow;
    std::map<SymbolId, Range> hulls;
    for (const Expr rule : rules) {
      for (const SymbolId id : symbols_of(rule)) hulls[id] = {Range::kNoMax, Range::kNoMin};
    }
    const auto collect = [&](bool holds) {
      if (!holds) return true;
      narrow.push_back(path_);
      for (auto& [id, all] : hulls) all = hull(all, range_of(context_.symbol(id)));
      return true;
    };
    if (!split(rules, collect) || narrow.empty()) return std::nullopt;

    // Bounds that hold in every case are said once.
    std::vector<Expr> result;
    for (const auto& [id, range] : hulls) {
      result.push_back(less_equal(range.min, context_.symbol(id)));
      result.push_back(less_equal(context_.symbol(id), range.max));
    }
    std::erase_if(result, proven);
    const std::optional<std::vector<Case>> cases = cover(narrow, result, rules);
    if (!cases) return std::nullopt;
    const std::vector<Expr> rest = factor(*cases);
    if (total_size(rest) >= total_size(rules)) return std::nullopt;
    std::erase_if(result, [&](Expr bound) {
      return std::all_of(cases->begin(), cases->end(), [&](const Case& one) {
        return follows(one, assumed_, {&bound, 1});
      });
    });
    result.insert(result.end(), rest.begin(), rest.end());
    return result;
  }

 private:
  /// Few and wide cases in which the rules hold, given `bounds`, that include all the `narrow` ones.
  std::optional<std::vector<Case>> cover(std::span<const Case> narrow, std::span<const Expr> bounds,
                                         std::span<const Expr> rules) {
    const Context::Scope scope(context_);
    if (!learn_all(bounds)) return std::nullopt;
    std::vector<Case> cases;
    for (const Case& one : narrow) {
      if (follows(one, {}, std::vector{any_of(cases)})) continue;
      cases.push_back(with_values(widen(one, rules)));
      if (cases.size() > kMaxCases) return std::nullopt;
    }
    for (size_t i = cases.size(); i-- > 0;) {
      std::vector<Case> others = cases;
      others.erase(others.begin() + static_cast<std::ptrdiff_t>(i));
      if (follows(cases[i], {}, std::vector{any_of(others)})) cases = std::move(others);
    }
    if (cases.empty()) return std::nullopt;
    return cases;
  }

  /// Tells `visit`, for each case, whether the rules hold in it. False if `visit` says so, or on giving up.
  bool split(std::span<const Expr> rules, FunctionRef<bool(bool)> visit) {
    const Expr open = first_open(rules);
    if (open.is_constant()) return visit(proven(open));
    const Expr question = next_question(open);
    if (question.is_constant() || std::ssize(path_) >= kMaxDepth || splits_++ >= kMaxSplits) return false;
    for (const Expr answer : {question, logical_not(question)}) {
      const Context::Scope scope(context_);
      path_.push_back(answer);
      const bool goes_on = !learn(answer) || first_open(path_) == 0 || split(rules, visit);
      path_.pop_back();
      if (!goes_on) return false;
    }
    return true;
  }

  bool follows(const Case& premise, std::span<const Expr> granted, std::span<const Expr> rules) {
    const Context::Scope scope(context_);
    return !learn_all(granted) || !learn_all(premise) || split(rules, [](bool holds) { return holds; });
  }

  Case widen(Case one, std::span<const Expr> rules) {
    for (size_t i = one.size(); i-- > 0;) {
      Case wider = one;
      wider.erase(wider.begin() + static_cast<std::ptrdiff_t>(i));
      if (follows(wider, assumed_, rules)) one = std::move(wider);
    }
    return one;
  }

  /// The same case, saying outright which symbols it fixes.
  Case with_values(const Case& one) {
    std::map<SymbolId, Expr> values;
    {
      const Context::Scope scope(context_);
      if (!learn_all(one)) return one;
      for (const Expr condition : one) {
        for (const SymbolId id : symbols_of(condition)) values[id] = refresh(context_.symbol(id));
      }
    }
    Case result;
    for (const auto& [id, value] : values) {
      if (value.is_constant()) result.push_back(equal(context_.symbol(id), value));
    }
    std::erase_if(result, proven);
    const Context::Scope scope(context_);
    if (!learn_all(result)) return one;
    for (const Expr condition : one) {
      if (const Expr rest = truth(condition); !proven(rest)) result.push_back(rest);
    }
    return result;
  }

  /// What all cases share becomes rules of its own.
  static std::vector<Expr> factor(std::vector<Case> cases) {
    for (Case& one : cases) sort_unique(one);
    std::vector<Expr> shared = cases[0];
    for (const Case& one : cases) shared = shared_factors(shared, one);
    for (Case& one : cases) one = remove_factors(one, shared);
    shared.push_back(any_of(cases));
    std::erase_if(shared, proven);
    return shared;
  }

  Context& context_;
  std::span<const Expr> assumed_;
  Case path_;
  int splits_ = 0;
};

/// Groups the indices of rules that have cases, and are linked through their symbols.
std::map<SymbolId, std::vector<size_t>> linked_rules(std::span<const Expr> rules, SymbolId symbol_count) {
  std::vector<SymbolId> parent(symbol_count);
  std::iota(parent.begin(), parent.end(), 0);
  const auto root = [&](SymbolId id) {
    while (parent[id] != id) id = parent[id] = parent[parent[id]];
    return id;
  };
  std::vector<size_t> chosen;
  for (size_t i = 0; i < rules.size(); ++i) {
    const Node* rule = rules[i].node();
    if (rule->latest >= rule->state->input_count || rule->depth > kMaxRuleDepth || !has_cases(rules[i]))
      continue;
    if (may_divide_by_zero(rules[i])) continue;
    chosen.push_back(i);
    for (const SymbolId id : symbols_of(rules[i])) parent[root(id)] = root(rule->latest);
  }
  std::map<SymbolId, std::vector<size_t>> groups;
  for (const size_t i : chosen) groups[root(latest_symbol(rules[i]))].push_back(i);
  return groups;
}

bool is_clamped(Expr size) {
  return find_innermost(size, [](const Node* node) {
           return node->kind == Kind::kMin || node->kind == Kind::kMax;
         }) != nullptr;
}

}  // namespace

bool restate_by_cases(Context& context, std::vector<Expr>& rules, std::span<const Expr> assumed) {
  if (std::none_of(rules.begin(), rules.end(), has_cases)) return false;
  const Context::Scope scope(context);
  for (const Expr rule : rules) {
    if (!has_cases(rule) && !may_divide_by_zero(rule) && !learn(rule)) return false;
  }
  const auto groups = linked_rules(rules, context.symbol_count());
  bool changed = false;
  CaseFinder finder(context, assumed);
  for (const auto& [root, indices] : groups) {
    if (indices.size() > kMaxRules) continue;
    std::vector<Expr> group;
    for (const size_t i : indices) group.push_back(rules[i]);
    std::optional<std::vector<Expr>> restated;
    try {
      restated = finder.restate(group);
    } catch (const Overflow&) {
      break;
    }
    if (!restated) continue;
    for (const size_t i : indices) rules[i] = 1;
    rules.insert(rules.end(), restated->begin(), restated->end());
    changed = true;
  }
  std::erase_if(rules, proven);
  return changed;
}

std::vector<Expr> unstretched_symbols(Expr dim) {
  std::vector<Expr> conditions;
  walk(dim.node(), [&](const Node* node) {
    if (node->kind != Kind::kBroadcast) return node->presumes;
    std::vector<Expr> plain = node->operands;
    std::erase_if(plain, is_clamped);
    if (plain.size() == 1 && as_symbol(plain[0])) conditions.push_back(equal(Expr::of(node), plain[0]));
    return true;
  });
  return conditions;
}

}  // namespace lamina::sym
