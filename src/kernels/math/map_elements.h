#pragma once

#include <initializer_list>

#include "kernels/math/chain.h"
#include "kernels/math/row_kernel.h"
#include "kernels/view.h"

namespace lamina::kernels {

/// Applies a row kernel to `box` of `output`. Inputs broadcast as in NumPy. Operands may have any strides and
/// dtypes; those that do not suit the kernel pass through small buffers. The output may share storage with an
/// input of the same strides and element size.
void map_elements(const RowKernel& kernel, std::span<const View> inputs, const View& output, BoxSpan box);
void map_elements(const Chain& chain, std::span<const View> inputs, const View& output, BoxSpan box);

inline void map_elements(const RowKernel& kernel, std::initializer_list<View> inputs, const View& output,
                         BoxSpan box) {
  map_elements(kernel, std::span(inputs.begin(), inputs.size()), output, box);
}

/// One number, as an input that broadcasts to any shape.
inline View view_of_number(double& value) {
  return {reinterpret_cast<std::byte*>(&value), DType::float64, {}, {}};
}

}  // namespace lamina::kernels
