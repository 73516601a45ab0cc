#pragma once

#include <limits>
#include <span>

#include "ops/tensorflow/families.h"

namespace lamina::ops::tensorflow {

/// A value of a recipe with C++'s operators, so that a formula reads as one. Operands broadcast.
class Term {
 public:
  /// A term, or a number that takes the dtype of the term beside it.
  class Operand {
   public:
    Operand(const Term& term) : value_(term.id()) {}  // NOLINT(*-explicit-*)
    Operand(double number) : number_(number) {}       // NOLINT(*-explicit-*)
    Term beside(const Term& other) const;

   private:
    ValueId value_ = kNoValue;
    double number_ = 0;
  };

  Term(Expander& expander, ValueId value) : expander_(&expander), value_(value) {}

  Expander& expander() const { return *expander_; }
  ValueId id() const { return value_; }
  DType dtype() const { return expander_->dtype(value_); }
  Shape shape() const { return expander_->shape(value_); }
  int rank() const { return expander_->rank(value_); }

  Term apply(std::string_view op, Attributes attributes = {}) const;
  Term apply(std::string_view op, Operand other, Attributes attributes = {}) const;
  Term operator+(Operand other) const { return apply("Add", other); }
  Term operator-(Operand other) const { return apply("Sub", other); }
  Term operator*(Operand other) const { return apply("Mul", other); }
  Term operator/(Operand other) const { return apply("Div", other); }
  Term operator<(Operand other) const { return apply("Less", other); }
  Term operator<=(Operand other) const { return apply("LessOrEqual", other); }
  Term operator>(Operand other) const { return apply("Greater", other); }
  Term operator>=(Operand other) const { return apply("GreaterOrEqual", other); }
  Term operator&(Operand other) const { return apply("And", other); }
  Term operator-() const { return apply("Neg"); }
  Term operator!() const { return apply("Not"); }
  Term equals(Operand other) const { return apply("Equal", other); }
  Term at_least(Operand other) const { return apply("Max", other); }
  Term at_most(Operand other) const { return apply("Min", other); }
  Term is_finite() const { return apply("Abs") < std::numeric_limits<double>::infinity(); }

  Term number(double value) const { return with(expander_->number(dtype(), value)); }
  /// The highest or the lowest finite number of this term's dtype.
  Term limit(bool highest) const;
  Term cast(DType to) const { return with(expander_->cast(value_, to)); }
  Term reshape(const Shape& to) const { return with(expander_->reshape(value_, to)); }
  Term expand(const Shape& to) const { return with(expander_->expand(value_, to)); }
  /// With axes of size 1 after its own, up to this rank.
  Term padded_to(int rank) const;
  /// No axes means none, not all.
  Term reduce(std::string_view op, const std::vector<int64_t>& axes, bool keep_dims = false) const;

  /// `other` where the condition holds, and this term elsewhere.
  Term unless(const Term& condition, Operand other) const;
  /// The same values, but computing them fails wherever `valid` is false. `why` says what should hold.
  Term checked(const Term& valid, std::string why) const;

  void set_output(size_t index = 0) const { expander_->set_output(index, value_); }

 private:
  Term with(ValueId value) const { return {*expander_, value}; }

  Expander* expander_;
  ValueId value_;
};

inline Term term(Expander& x, size_t input) { return {x, x.input(input)}; }
/// An input that must have this rank.
Term ranked_term(Expander& x, size_t input, int rank, std::string_view name);
/// An input that must hold integers, as int64.
Term index_term(Expander& x, size_t input, std::string_view name);
/// The value of an input that must be an integer scalar.
Expr integer_input(Expander& x, size_t input, std::string_view name);
/// An int64 scalar.
inline Term integer_term(Expander& x, Expr value) { return {x, x.integer(value)}; }
/// The int64 numbers from 0 to below `count`.
Term iota_term(Expander& x, Expr count);

void require_same_dims(Expander& x, const Shape& a, const Shape& b, std::string_view why);

/// One row of a family's table. The name lacks the prefix.
struct NamedRecipe {
  std::string_view name;
  Arity arity;
  Expansion::Recipe recipe;
};
void add_named_recipes(Registry& registry, std::span<const NamedRecipe> recipes);

}  // namespace lamina::ops::tensorflow
