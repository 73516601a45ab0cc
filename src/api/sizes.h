#pragma once

// From the sizes that a user names to the values of a program's symbols, and on to shapes.

#include "compile/program.h"
#include "lamina/lamina.hpp"
#include "report/port.h"
#include "runtime/outputs.h"

namespace lamina::api {

/// Takes a dim's name as a symbol or in the file. Throws InputError.
sym::SymbolId find_dim(const compile::Program& program, const std::string& name);

/// The input dims of one call, with those filled in that are fixed or follow from the others.
class Sizes {
 public:
  /// Throws InputError if a dim is unknown, out of bounds or missing.
  Sizes(const compile::Program& program, const DimValues& dims);

  /// The dims that are neither given nor fixed, and do not follow from the others.
  static std::vector<sym::SymbolId> open_dims(const compile::Program& program, const DimValues& dims);

  /// By symbol.
  const std::vector<int64_t>& symbols() const { return symbols_; }
  /// Changes a dim that was given, and those that follow from it.
  void set(sym::SymbolId id, int64_t size);
  bool obeys_rules() const;

 private:
  /// A rule with one dim that is neither given nor found by an earlier equation.
  struct Equation {
    sym::SymbolId unknown;
    compile::Slot zero;
  };

  explicit Sizes(const compile::Program& program);

  /// Returns the dims that stay open.
  std::vector<sym::SymbolId> fill(const DimValues& dims);
  void find_equations();
  void derive();

  const compile::Program& program_;
  std::vector<int64_t> symbols_;
  sym::Tape tape_;
  std::vector<int64_t> slots_;
  std::vector<Equation> equations_;
  std::vector<compile::Slot> rules_;
};

std::vector<report::Port> input_ports(const compile::Program& program, DimSpan symbols);

/// The outputs that are wanted. Throws InputError if the sizes break a rule.
std::vector<report::Port> output_ports(const compile::Program& program, DimSpan symbols,
                                       std::span<const runtime::OutputWish> wishes);

}  // namespace lamina::api
