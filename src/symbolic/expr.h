#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/checked.h"

namespace lamina::sym {

struct Node;

/// An integer expression over the symbols of one Context, in canonical form.
///
/// Expressions are simplified as they are built, with the facts that their context holds at that moment,
/// and interned: `==` compares identity, so equal expressions have equal values, and not the reverse.
/// A constant belongs to no context. Building throws Overflow if a coefficient leaves int64, or if the
/// expression would be nested several hundred levels deep.
class Expr {
 public:
  Expr(int64_t value = 0) : value_(value) {}  // NOLINT(*-explicit-*)
  static Expr of(const Node* node) {
    Expr expr;
    expr.node_ = node;
    return expr;
  }

  bool is_constant() const { return node_ == nullptr; }
  /// Only for a constant.
  int64_t value() const { return value_; }
  const Node* node() const { return node_; }
  bool operator==(const Expr&) const = default;

 private:
  const Node* node_ = nullptr;
  int64_t value_ = 0;
};

struct ExprHash {
  size_t operator()(Expr expr) const {
    return reinterpret_cast<std::uintptr_t>(expr.node()) / 8 + static_cast<size_t>(expr.value());
  }
};

Expr operator+(Expr a, Expr b);
Expr operator-(Expr a, Expr b);
Expr operator-(Expr a);
Expr operator*(Expr a, Expr b);
Expr product(std::span<const Expr> factors);

// Whoever divides sees to it that the divisor is not zero wherever the result matters: simplification
// takes that for granted. Division by the constant zero gives zero.
Expr floor_div(Expr a, Expr b);
Expr ceil_div(Expr a, Expr b);
Expr trunc_div(Expr a, Expr b);
/// Has the divisor's sign, as in Python.
Expr mod(Expr a, Expr b);

Expr min(Expr a, Expr b);
Expr max(Expr a, Expr b);

/// The size to which two dims broadcast. It means something only where `broadcastable(a, b)` holds.
Expr broadcast(Expr a, Expr b);
Expr broadcastable(Expr a, Expr b);

// A condition is an expression whose value is 0 or 1. Any other operand counts as true unless zero.
Expr equal(Expr a, Expr b);
Expr not_equal(Expr a, Expr b);
Expr less(Expr a, Expr b);
Expr less_equal(Expr a, Expr b);
Expr logical_and(Expr a, Expr b);
Expr logical_or(Expr a, Expr b);
Expr logical_not(Expr a);
Expr select(Expr condition, Expr if_true, Expr if_false);

/// A condition may be neither proven nor refuted.
inline bool proven(Expr condition) { return condition == 1; }
inline bool refuted(Expr condition) { return condition == 0; }

/// Both ends are included. The ends of int64 stand for "no bound".
struct Range {
  static constexpr int64_t kNoMin = INT64_MIN;
  static constexpr int64_t kNoMax = INT64_MAX;
  int64_t min = kNoMin;
  int64_t max = kNoMax;
  bool operator==(const Range&) const = default;
};

/// Bounds that hold under the context's present facts.
Range range_of(Expr expr);

/// A constant that divides the expression, as its coefficients show; 0 only for the constant 0.
int64_t common_factor(Expr expr);

/// Symbols are numbered from 0 in the order of their creation.
using SymbolId = std::int32_t;

/// The symbol's number if the expression is just that symbol.
std::optional<SymbolId> as_symbol(Expr expr);
/// The symbols that evaluating the expression reads, ascending.
std::vector<SymbolId> symbols_of(Expr expr);
/// The last of symbols_of, or -1, in constant time.
SymbolId latest_symbol(Expr expr);

/// A Python expression, as a person would write it: `height//16`, `past + seq`, `seq <= 512`.
std::string to_string(Expr expr);
/// Roughly the length of `to_string`, in constant time. Shared parts are printed each time they are used, so
/// a small expression can have an enormous text; `to_string` throws Overflow beyond kMaxPrintedSize.
int64_t printed_size(Expr expr);
inline constexpr int64_t kMaxPrintedSize = int64_t{1} << 24;

}  // namespace lamina::sym
