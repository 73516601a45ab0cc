#pragma once

#include <memory>
#include <span>

#include "symbolic/expr.h"

namespace lamina::sym {

/// Expressions compiled to a flat program, each shared part once. A tape does not refer to the context,
/// and may be evaluated by several threads.
class Tape {
 public:
  using Slot = std::int32_t;

  /// The value of a symbol that is not known yet, and of whatever overflows, divides by zero or depends
  /// on such a value. An operand that `select`, `and` or `or` does not need does not spread it.
  static constexpr int64_t kInvalid = INT64_MIN;

  Tape();
  ~Tape();
  Tape(Tape&&) noexcept;
  Tape& operator=(Tape&&) noexcept;

  /// Returns where `evaluate` leaves the expression's value.
  Slot add(Expr expr);
  size_t slot_count() const;

  /// `symbols` is indexed by SymbolId. Does not allocate.
  void evaluate(std::span<const int64_t> symbols, std::span<int64_t> slots) const;

 private:
  struct Program;
  std::unique_ptr<Program> program_;
};

}  // namespace lamina::sym
