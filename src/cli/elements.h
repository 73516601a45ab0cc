#pragma once

#include <cstdint>

#include "lamina/tensor.hpp"

namespace lamina::cli {

/// An element of a row-major tensor of any dtype; for a storage type, its bits.
double element(const Tensor& tensor, std::int64_t index);

/// `value` must be one that the dtype holds exactly.
void set_element(const Tensor& tensor, std::int64_t index, double value);

bool holds_floats(DType dtype);

/// A float8, 4-bit or 2-bit type.
inline bool is_storage_type(DType dtype) { return dtype >= DType::float8_e4m3fn; }

}  // namespace lamina::cli
