#pragma once

#include <vector>

#include "base/box.h"
#include "base/dtype.h"
#include "lamina/tensor.hpp"

namespace lamina {

inline std::vector<int64_t> to_vector(DimSpan dims) { return {dims.begin(), dims.end()}; }

/// The size of the elements when packed.
int64_t byte_size(DType dtype, DimSpan shape);
inline int64_t byte_size(const Tensor& tensor) { return byte_size(tensor.dtype(), tensor.shape()); }

/// The size of the distinct elements: broadcast axes do not count.
int64_t stored_bytes(const Tensor& tensor);

/// Elements in a mapped file may sit at any address.
bool is_aligned(const Tensor& tensor);

/// The elements in row-major order, converted; any dtype, strides and alignment. For small tensors.
std::vector<int64_t> to_ints(const Tensor& tensor);
std::vector<double> to_doubles(const Tensor& tensor);

/// A new tensor with `values` converted to `dtype`.
Tensor tensor_of_ints(DType dtype, DimSpan shape, std::span<const int64_t> values);
Tensor tensor_of_doubles(DType dtype, DimSpan shape, std::span<const double> values);

/// A 1-D int64 tensor.
Tensor int_list(DimSpan values);
Tensor scalar(DType dtype, double value);

}  // namespace lamina
