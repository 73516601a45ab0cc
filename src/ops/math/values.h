#pragma once

// Arithmetic on tracked elements. Each function gives what the kernel would, or nothing.

#include "base/function_ref.h"
#include "graph/type.h"
#include "kernels/math/row_kernel.h"

namespace lamina::ops {

class Inference;

using MaybeElement = std::optional<Element>;

MaybeElement unary_value(Inference& node, kernels::Unary op, DType dtype, const Element& x);
MaybeElement binary_value(Inference& node, kernels::Binary op, DType dtype, const Element& a,
                          const Element& b);
MaybeElement cast_value(Inference& node, DType from, DType to, const Element& x);
MaybeElement selected_value(Expr condition, const Element& if_true, const Element& if_false);

/// Gets the element of each input; that of an absent input is 0.
using ElementRule = FunctionRef<MaybeElement(std::span<const Element>)>;

/// Sets the output's elements from those of the first `count` inputs, which broadcast.
void broadcast_values(Inference& node, size_t count, ElementRule rule);

/// Sets an integer output's extremes from one input's, if the others have one element each. `rule` must be
/// monotone in that input; `rises(index, operands)` is the condition under which it does not fall.
void map_extremes(Inference& node, size_t count, ElementRule rule,
                  FunctionRef<Expr(size_t, std::span<const Element>)> rises);

}  // namespace lamina::ops
