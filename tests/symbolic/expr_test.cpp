#include "symbolic/expr.h"

#include <gtest/gtest.h>

#include "symbolic/context.h"
#include "symbolic/tape.h"

namespace lamina::sym {
namespace {

using Strings = std::vector<std::string>;

class Symbolic : public testing::Test {
 protected:
  Symbolic() { context.set_input_count(context.symbol_count()); }

  Expr size(const char* name) { return context.new_symbol(name, {.min = 0}); }

  void require(Expr condition) {
    learnt.push_back(condition);
    ASSERT_TRUE(context.learn(condition));
  }

  Strings rules() {
    Strings texts;
    for (const Expr rule : context.summarize(learnt)) texts.push_back(to_string(rule));
    return texts;
  }

  std::string fresh(Expr expr) { return to_string(context.refresh(expr)); }

  Context context;
  std::vector<Expr> learnt;
  Expr batch = size("batch"), seq = size("seq"), total = size("total"), past = size("past");
  Expr height = size("height"), width = size("width"), x = context.new_symbol("x", {});
};

void expect_text(Expr expr, const char* expected) { EXPECT_EQ(to_string(expr), expected); }

TEST_F(Symbolic, PrintsAsAPersonWould) {
  expect_text(seq + past, "past + seq");
  expect_text(512 - seq, "512 - seq");
  expect_text(width * height * 3 - batch + 1, "3*height*width - batch + 1");
  expect_text(floor_div(height - 3, 2) + 1, "(height - 1)//2");
  expect_text(ceil_div(height, 2), "(height + 1)//2");
  expect_text(floor_div(-seq, 7), "-((seq + 6)//7)");
  expect_text(batch * floor_div(seq, 2), "batch*(seq//2)");
  expect_text(mod(seq, 7), "seq % 7");
  expect_text(min(512, seq), "min(seq, 512)");
  expect_text(broadcast(seq, total), "total if seq == 1 else seq");
  expect_text(less(seq, 513), "seq <= 512");
  expect_text(less(seq, total), "total > seq");
  expect_text(equal(past + seq, total), "total == past + seq");
  expect_text(equal(mod(height, 32), 1), "height % 32 == 1");
}

TEST_F(Symbolic, StridedLayersStayShort) {
  Expr side = height;
  for (int layer = 1; layer <= 100; ++layer) {
    side = floor_div(side + 2 - 3, 2) + 1;
    if (layer == 5) expect_text(side, "(height + 31)//32");
  }
  EXPECT_LT(to_string(side).size(), 120U);
}

TEST_F(Symbolic, PaddedHalvingsStayShort) {
  Expr side = floor_div(height - 1, 4);
  for (int level = 0; level < 3; ++level) side = floor_div(side + mod(side, 2), 2);
  expect_text(side, "(height + 27)//32");
  expect_text(floor_div(seq + mod(seq, 2), 2), "(seq + 1)//2");
}

TEST_F(Symbolic, TheSidesOfACutAddUp) {
  EXPECT_EQ(max(seq - 3, 0) + min(seq, 3), seq);
  EXPECT_EQ(min(past, total) + max(total - past, 0), total);
  expect_text(max(seq - 3, 0) + min(seq, 4), "max(seq - 3, 0) + min(seq, 4)");
}

TEST_F(Symbolic, CancelsSymbolicDivisors) {
  EXPECT_EQ(floor_div((batch * past + batch * seq) * 64, past + seq), batch * 64);
  const Expr area = ceil_div(height, 2) * floor_div(width - 1, 2);
  EXPECT_EQ(floor_div(area * batch, batch), area);
  EXPECT_EQ(floor_div(area * batch * 6, area * 4), floor_div(batch * 3, 2));
  EXPECT_EQ(mod(batch * seq * 12, batch * 4), 0);
  EXPECT_EQ(trunc_div(seq, 4), floor_div(seq, 4));
  EXPECT_EQ(floor_div(seq, 0), 0);
}

TEST_F(Symbolic, RelatesTheTermsOfASum) {
  EXPECT_TRUE(proven(less_equal(floor_div(seq, 2), seq)));
  EXPECT_EQ(range_of(mod(x, 7)), (Range{0, 6}));
  EXPECT_EQ(range_of(seq - min(seq, 512)).min, 0);
  EXPECT_EQ(range_of(select(less(x, 0), -x, x)).min, 0);
  EXPECT_EQ(min(seq, past + seq), seq);
  EXPECT_EQ(max(batch * (seq + 1), batch), batch * (seq + 1));
}

TEST_F(Symbolic, NormalisesConditions) {
  expect_text(less_equal(2, floor_div(height, 16)), "height >= 32");
  expect_text(not_equal(batch * seq, 0), "batch >= 1 and seq >= 1");
  expect_text(equal(min(seq, 512), seq), "seq <= 512");
  expect_text(broadcastable(min(seq, 512), seq), "seq <= 512");
  expect_text(equal(broadcast(past + seq, total), past + seq), "total == past + seq or total == 1");
  expect_text(equal(8 * ceil_div(height, 8), height), "height % 8 == 0");
  EXPECT_TRUE(refuted(equal(2 * seq, 2 * past + 1)));
  EXPECT_TRUE(refuted(equal(select(equal(x, 3), seq, 1), -1)));
  EXPECT_EQ(select(equal(12 * batch, 0), batch, 12 * batch), 12 * batch);
  EXPECT_EQ(select(less(seq, 0), seq + past, seq), seq);
  EXPECT_EQ(select(less(seq, past), seq, past), min(seq, past));
}

TEST_F(Symbolic, Broadcasts) {
  EXPECT_EQ(broadcast(seq, 1), seq);
  EXPECT_EQ(broadcast(0, 1), 0);
  EXPECT_EQ(broadcast(seq, 7), 7);
  EXPECT_EQ(broadcast(seq, past + 2), past + 2);
  const Expr both = broadcast(seq, total);
  EXPECT_EQ(broadcast(total, both), both);
  EXPECT_TRUE(proven(broadcastable(both, seq)));
}

TEST_F(Symbolic, HandlesTheEndsOfInt64) {
  EXPECT_EQ(min(seq, INT64_MAX), seq);
  EXPECT_EQ(max(x, INT64_MIN), x);
  EXPECT_TRUE(proven(less(INT64_MIN, seq)));
  EXPECT_EQ(mod(INT64_MIN, -1), 0);
  EXPECT_THROW(floor_div(Expr(INT64_MIN), -1), Overflow);
  EXPECT_THROW(seq * INT64_MAX * 2, Overflow);
}

TEST_F(Symbolic, RefusesEndlessNesting) {
  Expr nested = x;
  const auto deepen = [&] {
    for (int i = 0; i < 1000; ++i) nested = floor_div(nested * 3 + seq, 2) + floor_div(nested * 5, 7);
  };
  EXPECT_THROW(deepen(), Overflow);
  EXPECT_GT(printed_size(nested), kMaxPrintedSize);
  require(less_equal(seq, 9));
  EXPECT_EQ(symbols_of(context.refresh(nested)), symbols_of(seq + x));
}

TEST_F(Symbolic, SkipConnectionsGiveARemainder) {
  for (const Expr side : {height, width}) {
    require(less_equal(1, floor_div(side, 16)));
    for (int64_t scale = 8; scale >= 1; scale /= 2) {
      require(equal(2 * floor_div(side, 2 * scale), floor_div(side, scale)));
    }
  }
  EXPECT_EQ(rules(), (Strings{"height % 16 == 0", "height >= 16", "width % 16 == 0", "width >= 16"}));
  EXPECT_EQ(fresh(height), "height");
  EXPECT_EQ(as_symbol(context.refresh(height)), as_symbol(height));
  expect_text(ceil_div(height, 2), "height//2");
  expect_text(floor_div(height, 64), "height//64");
  expect_text(floor_div(height, 2) * floor_div(width, 2), "height*width//4");
}

TEST_F(Symbolic, KeepsAnyRemainder) {
  require(equal(mod(height - 1, 32), 0));
  require(equal(mod(width, 32), 1));
  EXPECT_EQ(rules(), (Strings{"height % 32 == 1", "width % 32 == 1"}));
  expect_text(height * width, "height*width");
  expect_text(ceil_div(height, 2), "height//2 + 1");
}

TEST_F(Symbolic, EqualitiesEliminateSymbols) {
  require(broadcastable(past + seq, total));
  require(equal(total, past + seq));
  require(equal(batch, 1));
  EXPECT_EQ(fresh(total), "past + seq");
  EXPECT_EQ(fresh(batch), "1");
  EXPECT_EQ(rules(), (Strings{"batch == 1", "total == past + seq"}));
}

TEST_F(Symbolic, AMaskMayBroadcast) {
  const Expr both = broadcast(past + seq, total);
  require(broadcastable(past + seq, total));
  require(equal(both, past + seq));
  EXPECT_EQ(fresh(both), "past + seq");
  EXPECT_EQ(rules(), Strings{"total == past + seq or total == 1"});
  require(less_equal(2, total));
  EXPECT_EQ(fresh(total), "past + seq");
}

TEST_F(Symbolic, BoundsOnSumsAreUsed) {
  require(less_equal(past + seq, 1024));
  EXPECT_EQ(min(past + seq, 1024) - min(past, 1024), seq);
  EXPECT_EQ(rules(), Strings{"past + seq <= 1024"});
}

TEST_F(Symbolic, AlternativesStayAsTheyAre) {
  require(broadcastable(seq, 7));
  EXPECT_EQ(range_of(seq), (Range{1, 7}));
  EXPECT_EQ(rules(), Strings{"seq == 1 or seq == 7"});
  EXPECT_FALSE(context.learn(equal(seq, 3)));
}

TEST_F(Symbolic, RulesNeverDivideByZero) {
  require(not_equal(batch, 0));
  require(equal(mod(seq, batch), 0));
  EXPECT_EQ(rules(), (Strings{"batch >= 1", "seq % max(batch, 1) == 0"}));
}

TEST_F(Symbolic, DivisorsAreGuardedWhateverTheirRemainder) {
  require(equal(mod(batch, 3), 1));
  require(not_equal(floor_div(seq, batch), past));
  EXPECT_EQ(rules(), (Strings{"batch % 3 == 1", "past != seq//(1 if batch == 0 else batch)"}));
}

TEST_F(Symbolic, LaterSymbolsNeverRestateEarlierOnes) {
  const Expr found = size("_found");
  require(logical_and(less_equal(5, found), less_equal(past, 3)));
  require(equal(found + batch, seq));
  EXPECT_EQ(fresh(found), "seq - batch");
  EXPECT_EQ(range_of(seq), Range{.min = 0});
  EXPECT_EQ(range_of(past), Range{.min = 0});
}

TEST_F(Symbolic, ScopesForget) {
  const Expr clipped = min(seq, 512);
  {
    const Context::Scope scope(context);
    require(less_equal(seq, 100));
    EXPECT_EQ(context.refresh(clipped), seq);
  }
  EXPECT_EQ(context.refresh(clipped), clipped);
}

TEST_F(Symbolic, Substitutes) {
  expect_text(context.substitute(floor_div(seq, 2) + past, *as_symbol(seq), 2 * seq + 2), "past + seq + 1");
}

TEST_F(Symbolic, TheTapeSpreadsInvalidValuesOnlyWhereNeeded) {
  Tape tape;
  const Expr ratio = floor_div(seq, batch);
  const Tape::Slot divided = tape.add(ratio);
  const Tape::Slot guarded = tape.add(select(equal(batch, 0), -5, ratio));
  const Tape::Slot either = tape.add(logical_or(equal(batch, 0), equal(ratio, 3)));
  const Tape::Slot overflowed = tape.add(seq * seq);
  const Tape::Slot unknown = tape.add(past + 1);
  std::vector<int64_t> slots(tape.slot_count());
  tape.evaluate(std::vector<int64_t>{0, int64_t{1} << 40}, slots);
  EXPECT_EQ(slots[guarded], -5);
  EXPECT_EQ(slots[either], 1);
  for (const Tape::Slot slot : {divided, overflowed, unknown}) EXPECT_EQ(slots[slot], Tape::kInvalid);
}

TEST(SymbolicRules, KeepTheCaseInWhichAnotherDivisorIsChosen) {
  Context context;
  const Expr a = context.new_symbol("a", {.min = 0});
  const Expr b = context.new_symbol("b", {.min = 0});
  context.set_input_count(2);
  const Expr divisor = select(equal(a, 0), b, a);
  const std::vector<Expr> rules = context.summarize(std::vector{less(0, divisor), equal(mod(b, divisor), 0)});
  ASSERT_EQ(rules.size(), 2U);
  EXPECT_EQ(to_string(rules[1]), "a >= 1 or b >= 1");
}

TEST(SymbolicRules, AnExactQuotientTimesItsDivisorIsTheDividend) {
  Context context;
  const Expr x = context.new_symbol("x", {.min = 0});
  const Expr y = context.new_symbol("y", {.min = 1});
  context.set_input_count(2);
  EXPECT_NE(floor_div(x, y) * y, x);
  ASSERT_TRUE(context.learn(equal(mod(x, y), 0)));
  EXPECT_EQ(floor_div(x, y) * y, x);
  EXPECT_EQ(equal(floor_div(x, y), 1), equal(x, y));
}

}  // namespace
}  // namespace lamina::sym
