#pragma once

#include <optional>
#include <vector>

#include "compile/rewriter.h"

namespace lamina::compile::fusion {

/// Float32 arithmetic with scalar constants, multiplied out, so that the order and the grouping of operands
/// no longer show. Its variables are the values that have several readers, or come from other operators. Like
/// terms are not collected: a model may rely on how they round.
struct Polynomial {
  struct Term {
    double coefficient = 1;
    ValueIds factors;  ///< Sorted.
  };

  /// The value, through the nodes that nothing else reads.
  static Polynomial of(const Rewriter& graph, ValueId value);
  /// The same for a node's result, whoever reads it.
  static Polynomial of(const Rewriter& graph, const Node& node);

  /// Whether it has just these terms, in any order, up to the rounding of constants.
  bool is(std::initializer_list<Term> expected) const;
  /// The coefficient of the term with these factors, or 0.
  double coefficient(ValueIds factors) const;

  std::vector<Term> terms;
};

}  // namespace lamina::compile::fusion
