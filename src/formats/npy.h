#pragma once

#include <string>

#include "base/mapped_file.h"
#include "lamina/tensor.hpp"

namespace lamina::formats {

bool is_npy(std::string_view contents);

/// The array in a .npy file, which it refers to unless its bytes must be swapped or aligned. Throws
/// InputError.
Tensor parse_npy(const Bytes& file);

/// What precedes the row-major elements of `tensor` in a .npy file.
std::string npy_header(const Tensor& tensor);

}  // namespace lamina::formats
