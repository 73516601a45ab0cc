// Operations whose value is that of one of their operands: min, max, broadcast and select.

#include "symbolic/logic.h"
#include "symbolic/range.h"

namespace lamina::sym {
namespace {

// Operands are compared in pairs, so a longer set is nested in another instead of flattened into it.
constexpr size_t kMaxSetSize = 16;

std::vector<Expr> short_members(Expr expr, Kind kind) {
  std::vector<Expr> set = members(expr, kind);
  if (set.size() >= kMaxSetSize) return {expr};
  return set;
}

/// The union of the sets `a` and `b`, without the members that another makes needless.
Expr merge(Kind kind, Expr a, Expr b, bool (*absorbs)(Expr winner, Expr loser)) {
  if (precedes(b, a)) std::swap(a, b);
  std::vector<Expr> set = short_members(a, kind);
  for (const Expr added : short_members(b, kind)) {
    if (std::any_of(set.begin(), set.end(), [&](Expr old) { return absorbs(old, added); })) continue;
    std::erase_if(set, [&](Expr old) { return absorbs(added, old); });
    set.push_back(added);
  }
  sort_unique(set);
  return set.size() == 1 ? set[0] : settle(intern(kind, std::move(set)));
}

Expr build_min(Expr a, Expr b) {
  if (a.is_constant() && b.is_constant()) return std::min(a.value(), b.value());
  return merge(Kind::kMin, a, b, never_above);
}

Expr build_max(Expr a, Expr b) {
  if (a.is_constant() && b.is_constant()) return std::max(a.value(), b.value());
  return merge(Kind::kMax, a, b, [](Expr winner, Expr loser) { return never_above(loser, winner); });
}

Expr build_broadcast(Expr a, Expr b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (a.is_constant() || b.is_constant()) return a.is_constant() ? a : b;
  if (latest_symbol(b) < latest_symbol(a)) std::swap(a, b);
  if (refuted(equal(a, 1))) return a;
  if (refuted(equal(b, 1))) return b;
  return merge(Kind::kBroadcast, a, b,
               [](Expr winner, Expr loser) { return proven(stretches_to(loser, winner)); });
}

Expr compatible(Expr a, Expr b) {
  if (a == b || a == 1 || b == 1) return 1;
  const Expr a_stretches = stretches_to(a, b);
  return logical_or(a_stretches, equal(b, 1));
}

Expr build_broadcastable(Expr a, Expr b) {
  if (!is(a, Kind::kBroadcast) && !is(b, Kind::kBroadcast)) return compatible(a, b);
  // The members of one broadcast already agree with each other.
  const std::vector<Expr> left = members(a, Kind::kBroadcast);
  const std::vector<Expr> right = members(b, Kind::kBroadcast);
  const std::vector<Expr> only_left = remove_factors(left, right);
  const std::vector<Expr> only_right = remove_factors(right, left);
  if (only_left.size() * only_right.size() > kMaxSetSize / 2) return compatible(a, b);
  Expr all = 1;
  for (const Expr x : only_left) {
    for (const Expr y : only_right) all = logical_and(all, compatible(x, y));
  }
  return all;
}

bool is_boolean(Expr expr) { return expr == 0 || expr == 1 || is_condition(expr); }

/// A form of the select that needs no condition.
std::optional<Expr> without_condition(Expr condition, Expr if_true, Expr if_false) {
  try {
    const Expr agree = equal(if_true, if_false);
    if (implies(condition, agree)) return if_false;
    if (implies(logical_not(condition), agree)) return if_true;
    if (!is(condition, Kind::kNonNegative)) return std::nullopt;
    const auto tests_order = [&](Expr high, Expr low) {
      const Polynomial gap = Polynomial(high).plus(low, -1).plus(condition.node()->operands[0], -1);
      return gap.terms.empty() && (gap.constant == 0 || gap.constant == 1);
    };
    if (tests_order(if_true, if_false)) return max(if_true, if_false);
    if (tests_order(if_false, if_true)) return min(if_true, if_false);
  } catch (const Overflow&) {
    // Branches may be as far apart as the ends of int64.
    return std::nullopt;
  }
  return std::nullopt;
}

}  // namespace

Expr min(Expr a, Expr b) { return apply(Operation::kMin, build_min, a, b); }
Expr max(Expr a, Expr b) { return apply(Operation::kMax, build_max, a, b); }
Expr broadcast(Expr a, Expr b) { return apply(Operation::kBroadcast, build_broadcast, a, b); }
Expr broadcastable(Expr a, Expr b) { return apply(Operation::kBroadcastable, build_broadcastable, a, b); }

Expr select(Expr condition, Expr if_true, Expr if_false) {
  condition = truth(condition);
  if (condition.is_constant()) return refresh(proven(condition) ? if_true : if_false);
  if_true = refresh(if_true);
  if_false = refresh(if_false);
  const Expr opposite = logical_not(condition);
  const auto narrow = [](Expr branch, Expr known) {
    if (!is(branch, Kind::kSelect)) return branch;
    const std::vector<Expr>& inner = branch.node()->operands;
    if (implies(known, inner[0])) return inner[1];
    return implies(known, logical_not(inner[0])) ? inner[2] : branch;
  };
  if_true = narrow(if_true, condition);
  if_false = narrow(if_false, opposite);
  if (if_true == if_false) return if_true;
  if (is_boolean(if_true) && is_boolean(if_false)) return either_case(condition, if_true, if_false);
  if (const auto plain = without_condition(condition, if_true, if_false)) return *plain;

  // Of a comparison and its opposite, the same one is always tested.
  const auto rank = [](Expr test) {
    if (is(test, Kind::kZero)) return 2;
    return is(test, Kind::kNonNegative) && Polynomial(test.node()->operands[0]).terms[0].coefficient > 0 ? 1
                                                                                                         : 0;
  };
  if (rank(opposite) > rank(condition)) return settle(intern(Kind::kSelect, {opposite, if_false, if_true}));
  return settle(intern(Kind::kSelect, {condition, if_true, if_false}));
}

}  // namespace lamina::sym
