#pragma once

#include "kernels/dense/product.h"
#include "kernels/view.h"

namespace lamina::kernels {

/// NumPy's matmul: batch axes broadcast, and an operand of rank 1 is a row (A) or a column (B) whose axis
/// the result lacks. A and B may have any strides.
struct MatMul {
  View a;
  View b;  ///< If `packed` is set, only its shape matters, and it is a single matrix.
  View c;  ///< In float32, the axis of the columns must have stride 1, here and in `residual`.
  // These are for float32 alone.
  const float* packed = nullptr;
  View residual;
  Epilogue epilogue;
};

/// The first matrix of B.
Weights matmul_weights(const View& b);

/// For float32. With scratch for a product of all the rows and columns of `box`.
void matmul(const MatMul& operands, BoxSpan box, std::byte* scratch);

/// For float64 and the integers of 32 and 64 bits, which wrap around. Not tuned.
void plain_matmul(const MatMul& operands, BoxSpan box);

}  // namespace lamina::kernels
