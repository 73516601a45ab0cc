#pragma once

#include <memory>
#include <string>
#include <vector>

#include "symbolic/expr.h"

namespace lamina::sym {

/// Owns symbols and expressions, and the facts that simplify them. Not safe for concurrent use.
class Context {
 public:
  Context();
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  /// `name` is a Python identifier. The result is the bare symbol, even if `range` holds one value.
  Expr new_symbol(std::string name, Range range);
  SymbolId symbol_count() const;
  const std::string& name(SymbolId symbol) const;
  /// The bare symbol, with no facts applied.
  Expr symbol(SymbolId symbol) const;

  /// Takes a condition as true from now on, and draws from it what it can: a symbol's bounds or remainder,
  /// or an equality that eliminates a symbol or a term. Returns false if it finds that no values satisfy
  /// all that it has learnt.
  ///
  /// What is drawn affects only expressions that hold the condition's latest symbol, or, when all its
  /// symbols are below `set_input_count`, any of them. So a size known early is never restated through one
  /// known later.
  bool learn(Expr condition);
  /// The symbols below `count` all become known at the same moment.
  void set_input_count(SymbolId count);

  /// Rebuilds an expression with the present facts. Constant time if nothing was learnt since.
  Expr refresh(Expr expr);

  /// The expression with `replacement` in place of a symbol.
  Expr substitute(Expr expr, SymbolId symbol, Expr replacement);

  /// Forgets, when it ends, what was learnt during its life. Symbols stay, with their declared ranges.
  class Scope {
   public:
    explicit Scope(Context& context);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Context& context_;
  };

  /// Conditions that together are equivalent to `learnt`, the conditions given to `learn` outside any
  /// scope, but fewer and plainer: `height % 16 == 0` for the four that a U-Net's skips give. None restates
  /// a declared range. They can be evaluated in any order without dividing by zero.
  std::vector<Expr> summarize(std::span<const Expr> learnt);

  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace lamina::sym
