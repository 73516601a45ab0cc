#pragma once

#include <memory>

#include "ops/operator.h"

// Operators that the compiler and the planner add. A model cannot name them.
namespace lamina::ops {

/// Copies its input into storage with other strides.
const KernelOperator& copy_operator();
std::shared_ptr<Operator> make_copy_operator();

/// Writes its params, in row-major order, as the elements of an integer or bool tensor.
std::shared_ptr<Operator> make_sizes_operator();

/// Calls its one subgraph on all of its inputs.
std::shared_ptr<Operator> make_call_operator();

}  // namespace lamina::ops
