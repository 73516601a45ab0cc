#pragma once

#include <cstdint>

#include "lamina/tensor.hpp"

namespace lamina::cli {

/// An element of a row-major tensor of any dtype.
double element(const Tensor& tensor, std::int64_t index);

/// `value` must be one that the dtype holds exactly.
void set_element(const Tensor& tensor, std::int64_t index, double value);

bool holds_floats(DType dtype);

}  // namespace lamina::cli
