#pragma once

#include "compile/analyzer.h"
#include "ops/builder.h"

/// float16 and bfloat16 are computed in float32. A result is rounded only where it leaves that arithmetic: as
/// an output, or on its way to a comparison or an integer. A Cast to 16 bits in the model always rounds.
namespace lamina::compile {

/// Whether the node has 16-bit floats among its inputs, and would give the same result, less rounded, on
/// float32 ones.
bool computes_on_halves(const Node& node, const ops::Operator& op, const Types& types);

/// Replaces such a node by the same one between casts, unless it merely moves elements that are stored as
/// 16-bit floats anyway.
bool compute_in_float32(ops::Builder& builder, const ops::Operator& op, const Types& types);

}  // namespace lamina::compile
