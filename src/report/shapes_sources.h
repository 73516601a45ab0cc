#pragma once

#include "report/tensors.h"

namespace lamina::report {

/// One number of a value: a dim, or an element of a small tensor such as a shape.
struct Spot {
  ValueId value;
  bool is_element;
  int index;

  auto operator<=>(const Spot&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// Absent if the value has no such dim or element, or it is not tracked.
std::optional<Expr> number_at(const Scope& scope, Spot spot);

/// The numbers among a node's inputs that may have a part in one number of its outputs.
std::vector<Spot> sources_of(const Scope& scope, size_t node, Spot result);

}  // namespace lamina::report
