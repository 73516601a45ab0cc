#pragma once

#include "kernels/math/row_kernel.h"

namespace lamina::kernels {

// The float32 row functions for this CPU; null for an operation that has no vector form.
RowKernel::Function vector_unary(Unary op);
RowKernel::Function vector_binary(Binary op);
RowKernel::Function vector_where();
RowKernel::Function vector_mul_add();

}  // namespace lamina::kernels
