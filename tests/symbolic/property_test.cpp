// Random formulas against plain arithmetic. Each case has its own seed; LAMINA_TEST_CASES sets how many run.

#include <gtest/gtest.h>

#include <array>
#include <cstdlib>
#include <random>

#include "base/format.h"
#include "symbolic/context.h"
#include "symbolic/python_evaluator.h"
#include "symbolic/tape.h"

namespace lamina::sym {
namespace {

constexpr int kSymbols = 3;
constexpr int kPoints = 48;
using Point = std::array<int64_t, kSymbols>;
using I = int64_t;

struct Operator {
  const char* name;
  Expr (*build)(Expr, Expr);
  Value (*plain)(I, I);
  /// Where the result is defined, if not everywhere.
  Expr (*domain)(Expr, Expr) = nullptr;
};

Expr divisor_is_not_zero(Expr /*dividend*/, Expr divisor) { return not_equal(divisor, 0); }

const Operator kAdd{"add", operator+, [](I a, I b) -> Value { return checked_add(a, b); }};
const Operator kSub{"sub", operator-, [](I a, I b) -> Value { return checked_add(a, -b); }};
const Operator kMul{"mul", operator*, [](I a, I b) -> Value { return checked_mul(a, b); }};
const Operator kDiv{"div", floor_div, [](I a, I b) { return b != 0 ? lamina::floor_div(a, b) : Value(); },
                    divisor_is_not_zero};
const Operator kCeil{"ceil", ceil_div, [](I a, I b) { return b != 0 ? lamina::ceil_div(a, b) : Value(); },
                     divisor_is_not_zero};
const Operator kTrunc{"trunc", trunc_div, [](I a, I b) { return b != 0 ? a / b : Value(); },
                      divisor_is_not_zero};
const Operator kMod{"mod", mod, [](I a, I b) { return b != 0 ? floor_mod(a, b) : Value(); },
                    divisor_is_not_zero};
const Operator kMin{"min", min, [](I a, I b) -> Value { return std::min(a, b); }};
const Operator kMax{"max", max, [](I a, I b) -> Value { return std::max(a, b); }};
const Operator kBroadcast{"broadcast", broadcast,
                          [](I a, I b) { return a == 1 ? b : (a == b || b == 1 ? a : Value()); },
                          broadcastable};
const Operator kFits{"fits", broadcastable, [](I a, I b) -> Value { return a == b || a == 1 || b == 1; }};
const Operator kEq{"eq", equal, [](I a, I b) -> Value { return a == b; }};
const Operator kNe{"ne", not_equal, [](I a, I b) -> Value { return a != b; }};
const Operator kLt{"lt", less, [](I a, I b) -> Value { return a < b; }};
const Operator kLe{"le", less_equal, [](I a, I b) -> Value { return a <= b; }};
const Operator kAnd{"and", logical_and, [](I a, I b) -> Value { return a != 0 && b != 0; }};
const Operator kOr{"or", logical_or, [](I a, I b) -> Value { return a != 0 || b != 0; }};

/// An expression together with what plain arithmetic gives at each point.
struct Formula {
  Expr expr;
  std::string source;
  std::array<Value, kPoints> values;
};

class Case {
 public:
  explicit Case(int seed) : random_(seed) {
    for (int s = 0; s < kSymbols; ++s) {
      const Range range = pick<Range>({{.min = 0}, {.min = 0}, {.min = 1}, {}, {0, 9}, {-4, 5}, {.max = 1}});
      Formula symbol{.source = std::string(1, static_cast<char>('a' + s))};
      symbol.expr = context.new_symbol(symbol.source, range);
      history += text("{} in [{}, {}]\n", symbol.source, range.min, range.max);
      for (int i = 0; i < kPoints; ++i) {
        const I reach = pick<I>({1, 2, 4, 12, 40});
        symbol.values[i] = points[i][s] = between(std::max(range.min, -reach), std::min(range.max, reach));
      }
      pool_.push_back(symbol);
    }
    context.set_input_count(static_cast<SymbolId>(pick<I>({0, 2, 3, 3})));
    valid.fill(true);
  }

  I between(I low, I high) { return low + static_cast<I>(random_() % (high - low + 1)); }

  Formula number(int depth) {
    if (depth <= 0)
      return chance(3) ? constant() : pool_[between(0, chance(2) ? kSymbols - 1 : std::ssize(pool_) - 1)];
    if (chance(20)) return condition(depth - 1);
    if (chance(8)) return choice(depth);
    const Operator* op = pick({&kAdd, &kAdd, &kSub, &kSub, &kMul, &kMul, &kDiv, &kDiv, &kCeil, &kTrunc, &kMod,
                               &kMin, &kMax, &kBroadcast});
    const Formula left = number(depth - 1);
    const bool by_constant = op->domain == divisor_is_not_zero && !chance(4);
    return combine(*op, left, by_constant ? constant() : number(static_cast<int>(between(0, depth - 1))));
  }

  Formula condition(int depth) {
    if (depth > 0 && chance(4)) {
      const Formula left = condition(depth - 1);
      const Formula right = chance(5) ? number(0) : condition(depth - 1);
      return combine(chance(2) ? kAnd : kOr, left, right);
    }
    const Formula left = chance(5) ? remainder() : number(depth);
    const Formula right = number(static_cast<int>(between(0, depth)));
    return combine(*pick({&kEq, &kEq, &kNe, &kLt, &kLe, &kFits}), left, right);
  }

  /// Learns a condition that holds at some valid point, and what its parts take for granted.
  void learn_something() {
    learns_domains_ = true;
    const Formula tested = condition(static_cast<int>(between(0, 2)));
    learns_domains_ = false;
    Formula rule = tested;
    if (!holds_somewhere(rule)) rule = combine(kEq, tested, constant(0));
    learn(rule.expr, rule.source, [&](int i) { return rule.values[i] == 1; });
  }

  /// Checks the tape, the range and the printed text wherever the formula is defined and the facts hold.
  void check(const Formula& formula, Expr expr) {
    const std::string printed = to_string(expr);
    const Range range = range_of(expr);
    const std::array<I, kPoints> taped = run_tape(expr);
    for (int i = 0; i < kPoints; ++i) {
      if (!valid[i] || !formula.values[i]) continue;
      const I expected = *formula.values[i];
      const auto story = [&] {
        return text("{}{}\n  = {}\n  at {}", history, formula.source, printed, list_text(points[i]));
      };
      ASSERT_EQ(taped[i], expected) << story();
      ASSERT_TRUE(range.min <= expected && expected <= range.max) << story();
      ASSERT_EQ(PythonEvaluator(printed, points[i]).evaluate(), expected) << story();
    }
  }

  std::array<I, kPoints> run_tape(Expr expr) const {
    Tape tape;
    const Tape::Slot slot = tape.add(expr);
    std::vector<I> slots(tape.slot_count());
    std::array<I, kPoints> results{};
    for (int i = 0; i < kPoints; ++i) {
      tape.evaluate(points[i], slots);
      results[i] = slots[slot];
    }
    return results;
  }

  /// What was built under facts means nothing once they are forgotten.
  void forget_formulas() { pool_.resize(kSymbols); }

  Context context;
  std::array<Point, kPoints> points{};
  /// Where all that was learnt holds.
  std::array<bool, kPoints> valid{};
  std::vector<Expr> learnt;
  std::string history;

 private:
  bool chance(I one_in) { return between(1, one_in) == 1; }

  template <class T>
  T pick(std::initializer_list<T> items) {
    return items.begin()[between(0, std::ssize(items) - 1)];
  }

  static Formula constant(I value) {
    Formula formula{value, std::to_string(value)};
    formula.values.fill(value);
    return formula;
  }

  Formula constant() { return constant(pick<I>({0, 1, 1, 2, 2, 2, 3, 4, 4, 6, 8, -1, -2, -3})); }

  Formula remainder() {
    const Formula dividend = pool_[between(0, kSymbols - 1)];
    return combine(kMod, dividend, constant(pick<I>({2, 2, 3, 4})));
  }

  Formula combine(const Operator& op, const Formula& a, const Formula& b) {
    Formula result{.source = text("{}({}, {})", op.name, a.source, b.source)};
    for (int i = 0; i < kPoints; ++i) {
      if (a.values[i] && b.values[i]) result.values[i] = op.plain(*a.values[i], *b.values[i]);
    }
    if (op.domain != nullptr && learns_domains_) {
      if (!holds_somewhere(result, true)) return a;
      learn(op.domain(a.expr, b.expr), "domain of " + result.source,
            [&](int i) { return result.values[i].has_value(); });
    }
    result.expr = op.build(a.expr, b.expr);
    // Reused parts are what makes terms cancel.
    if ((op.domain == nullptr || learns_domains_) && is_total(result)) pool_.push_back(result);
    return result;
  }

  Formula choice(int depth) {
    const Formula test = condition(depth - 1);
    const Formula a = number(depth - 1);
    const Formula b = number(depth - 1);
    Formula result{select(test.expr, a.expr, b.expr),
                   text("select({}, {}, {})", test.source, a.source, b.source)};
    for (int i = 0; i < kPoints; ++i) {
      if (test.values[i]) result.values[i] = (*test.values[i] != 0 ? a : b).values[i];
    }
    return result;
  }

  bool is_total(const Formula& formula) const {
    for (int i = 0; i < kPoints; ++i) {
      if (valid[i] && (!formula.values[i] || std::abs(*formula.values[i]) > 2000)) return false;
    }
    return true;
  }

  bool holds_somewhere(const Formula& formula, bool any_value = false) const {
    for (int i = 0; i < kPoints; ++i) {
      if (valid[i] && formula.values[i] && (any_value || formula.values[i] == 1)) return true;
    }
    return false;
  }

  template <class Holds>
  void learn(Expr condition, const std::string& source, Holds holds) {
    history += text("learn {}\n  = {}\n", source, to_string(condition));
    const std::array<I, kPoints> taped = run_tape(condition);
    for (int i = 0; i < kPoints; ++i) {
      if (!valid[i]) continue;
      valid[i] = holds(i);
      ASSERT_EQ(taped[i], valid[i] ? 1 : 0) << history << "at " << list_text(points[i]);
    }
    learnt.push_back(condition);
    ASSERT_TRUE(context.learn(condition)) << history;
  }

  std::mt19937_64 random_;
  std::vector<Formula> pool_;
  bool learns_domains_ = false;
};

void for_each_case(void (*test)(Case&)) {
  const char* setting = std::getenv("LAMINA_TEST_CASES");
  const int count = setting != nullptr ? std::stoi(setting) : 1000;
  int overflows = 0;
  for (int seed = 0; seed < count && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Case one(seed);
    try {
      test(one);
    } catch (const Overflow&) {
      ++overflows;
    }
  }
  EXPECT_LE(overflows, count / 200);
}

TEST(SymbolicProperty, SimplifyingKeepsValues) {
  for_each_case([](Case& one) {
    for (int depth = 1; depth <= 4; ++depth) {
      const Formula formula = one.number(depth);
      one.check(formula, formula.expr);
    }
  });
}

TEST(SymbolicProperty, FactsKeepValuesAndScopesForgetThem) {
  for_each_case([](Case& one) {
    const Formula early = one.number(3);
    one.forget_formulas();
    {
      const Context::Scope scope(one.context);
      for (int round = 0; round < 3; ++round) {
        one.learn_something();
        one.check(early, one.context.refresh(early.expr));
        const Formula late = one.number(2);
        one.check(late, late.expr);
      }
    }
    one.valid.fill(true);
    one.forget_formulas();
    one.check(early, one.context.refresh(early.expr));
    const Formula after = one.number(2);
    one.check(after, after.expr);
  });
}

TEST(SymbolicProperty, RulesAcceptExactlyTheValidInputs) {
  for_each_case([](Case& one) {
    for (I count = one.between(1, 5); count > 0; --count) one.learn_something();
    std::array<bool, kPoints> by_text{};
    by_text.fill(true);
    std::array<bool, kPoints> by_tape = by_text;
    for (const Expr rule : one.context.summarize(one.learnt)) {
      const std::string printed = to_string(rule);
      one.history += "rule " + printed + "\n";
      const std::array<I, kPoints> taped = one.run_tape(rule);
      for (int i = 0; i < kPoints; ++i) {
        PythonEvaluator python(printed, one.points[i]);
        by_text[i] &= python.evaluate() == 1;
        by_tape[i] &= taped[i] == 1;
        ASSERT_FALSE(python.divided_by_zero()) << one.history << list_text(one.points[i]);
      }
    }
    for (int i = 0; i < kPoints; ++i) {
      ASSERT_EQ(by_tape[i], one.valid[i]) << one.history << list_text(one.points[i]);
      ASSERT_EQ(by_text[i], one.valid[i]) << one.history << list_text(one.points[i]);
    }
    const Formula after = one.number(2);
    one.check(after, after.expr);
  });
}

}  // namespace
}  // namespace lamina::sym
