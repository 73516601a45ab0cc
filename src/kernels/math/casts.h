#pragma once

#include "base/narrow.h"
#include "kernels/math/row_kernel.h"

namespace lamina::kernels {

/// The vector form of a cast for this CPU, or null. It gives the bits that `converter` does, NaN payloads
/// aside.
RowKernel::Function vector_cast(DType from, DType to);

/// For a cast between different types of which one, or each, is narrow.
RowKernel narrow_cast_kernel(DType from, DType to, Narrowing how);

}  // namespace lamina::kernels
