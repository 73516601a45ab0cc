#pragma once

#include "symbolic/node.h"

namespace lamina::sym {

/// Context::learn.
bool learn(Expr condition);

// one_symbol.cpp: what a condition on a single symbol says about it.

/// The values `modulus*k + remainder`.
struct Congruence {
  int64_t modulus = 1;
  int64_t remainder = 0;
};

Congruence known_congruence(const Node* symbol);
/// Moves the ends inwards to the nearest such values.
Range align(Range range, Congruence congruence);

/// Bounds on the symbol outside which the condition is refuted.
Range search_bounds(Expr condition, const Node* symbol);

/// If the condition is periodic: the symbol's Facts::residues, less those that the condition excludes.
std::optional<std::vector<bool>> search_residues(Expr condition, const Node* symbol);
/// The tightest congruence that covers the residues; nothing if none is possible.
std::optional<Congruence> covering_congruence(const std::vector<bool>& residues);

}  // namespace lamina::sym
