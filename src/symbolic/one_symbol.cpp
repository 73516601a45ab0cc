// Bounds and remainders that follow from a condition on one symbol, whatever its form.

#include <numeric>

#include "symbolic/learn.h"
#include "symbolic/range.h"
#include "symbolic/tape.h"

namespace lamina::sym {
namespace {

// Bounds further from zero than this are not looked for.
constexpr int64_t kSearchLimit = int64_t{1} << 33;
constexpr int64_t kMaxPeriod = 4096;

bool is_refuted_within(Expr condition, const Node* symbol, Range range) {
  range = align(range, known_congruence(symbol));
  if (range.min > range.max) return true;
  State& state = *symbol->state;
  const State::Checkpoint before = state.checkpoint();
  state.edit(symbol).range = range;
  bool result = false;
  try {
    result = refuted(refresh(condition));
  } catch (const Overflow&) {
    result = false;
  }
  state.roll_back(before);
  return result;
}

/// The point furthest from `start`, towards `stop`, at which `holds` is found true. It is true at `start`.
int64_t bisect(int64_t start, int64_t stop, FunctionRef<bool(int64_t)> holds) {
  int64_t beyond = stop + (stop > start ? 1 : -1);
  for (int64_t step = (beyond - start) / 2; step != 0; step = (beyond - start) / 2) {
    const int64_t middle = start + step;
    (holds(middle) ? start : beyond) = middle;
  }
  return start;
}

/// An expression grows by `rise` whenever its symbol grows by `period`.
struct Trend {
  int64_t period = 1;
  int64_t rise = 0;

  int64_t rise_over(int64_t multiple) const { return checked_mul(rise, multiple / period); }
};

class TrendFinder {
 public:
  std::optional<Trend> of(Expr expr) {
    if (expr.is_constant()) return Trend{};
    if (const auto found = known_.find(expr.node()); found != known_.end()) return found->second;
    std::optional<Trend> trend = compute(expr.node());
    if (trend && trend->period > kMaxPeriod) trend.reset();
    return known_[expr.node()] = trend;
  }

 private:
  std::optional<Trend> compute(const Node* node) {
    if (node->kind == Kind::kSymbol) return Trend{1, 1};
    if (node->kind == Kind::kSum) return of_sum(node);
    if (node->kind == Kind::kQuotient || is_constant_division(node)) {
      const std::optional<Trend> dividend = of(node->operands[0]);
      if (!dividend || dividend->rise == INT64_MIN) return std::nullopt;
      const int64_t divisor = node->operands[1].value();
      const int64_t common = std::gcd(dividend->rise, divisor);
      return Trend{checked_mul(dividend->period, divisor / common), dividend->rise / common};
    }
    // Any function of periodic operands is periodic.
    Trend trend;
    for (const Expr operand : node->operands) {
      const std::optional<Trend> part = of(operand);
      if (!part || part->rise != 0 || trend.period > kMaxPeriod) return std::nullopt;
      trend.period = std::lcm(trend.period, part->period);
    }
    return trend;
  }

  std::optional<Trend> of_sum(const Node* sum) {
    Trend trend;
    for (const Term& term : sum->terms) {
      const std::optional<Trend> part = of(Expr::of(term.monomial));
      if (!part || trend.period > kMaxPeriod) return std::nullopt;
      const int64_t period = std::lcm(trend.period, part->period);
      trend = {period,
               checked_add(trend.rise_over(period), checked_mul(term.coefficient, part->rise_over(period)))};
    }
    return trend;
  }

  std::unordered_map<const Node*, std::optional<Trend>> known_;
};

}  // namespace

Congruence known_congruence(const Node* symbol) {
  if (!symbol->facts || symbol->facts->quotient == nullptr) return {};
  const std::vector<Expr>& operands = symbol->facts->quotient->operands;
  return {operands[1].value(), operands[2].value()};
}

Range align(Range range, Congruence congruence) {
  const auto [modulus, remainder] = congruence;
  return range + Range{floor_mod(remainder - floor_mod(range.min, modulus), modulus),
                       -floor_mod(floor_mod(range.max, modulus) - remainder, modulus)};
}

Range search_bounds(Expr condition, const Node* symbol) {
  const Range known = bounds(Expr::of(symbol));
  const Range searched = intersect(known, {-kSearchLimit, kSearchLimit});
  Range result = known;
  if (searched.min >= searched.max) return result;
  const auto none_up_to = [&](int64_t x) { return is_refuted_within(condition, symbol, {known.min, x}); };
  const auto none_from = [&](int64_t x) { return is_refuted_within(condition, symbol, {x, known.max}); };
  if (none_up_to(searched.min)) result.min = bisect(searched.min, searched.max, none_up_to) + 1;
  if (none_from(searched.max)) result.max = bisect(searched.max, searched.min, none_from) - 1;
  return result;
}

std::optional<std::vector<bool>> search_residues(Expr condition, const Node* symbol) {
  const std::optional<Trend> trend = TrendFinder().of(condition);
  if (!trend) return std::nullopt;
  const bool has_earlier = symbol->facts && !symbol->facts->residues.empty();
  const std::vector<bool> earlier = has_earlier ? symbol->facts->residues : std::vector<bool>{true};
  const int64_t period = std::lcm(trend->period, static_cast<int64_t>(earlier.size()));
  if (period > kMaxPeriod) return std::nullopt;

  Tape tape;
  const Tape::Slot slot = tape.add(condition);
  std::vector<int64_t> symbols(symbol->latest + 1);
  std::vector<int64_t> slots(tape.slot_count());
  std::vector<bool> residues(period);
  for (int64_t value = 0; value < period; ++value) {
    if (!earlier[value % earlier.size()]) continue;
    symbols.back() = value;
    tape.evaluate(symbols, slots);
    residues[value] = slots[slot] != 0;
  }
  return residues;
}

std::optional<Congruence> covering_congruence(const std::vector<bool>& residues) {
  const auto period = static_cast<int64_t>(residues.size());
  const int64_t first = std::find(residues.begin(), residues.end(), true) - residues.begin();
  if (first == period) return std::nullopt;
  int64_t modulus = period;
  for (int64_t value = first; value < period; ++value) {
    if (residues[value]) modulus = std::gcd(modulus, value - first);
  }
  return Congruence{modulus, first % modulus};
}

}  // namespace lamina::sym
