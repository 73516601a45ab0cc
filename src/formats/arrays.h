#pragma once

#include <map>
#include <string>

#include "base/mapped_file.h"
#include "lamina/tensor.hpp"

namespace lamina::formats {

using NamedArrays = std::map<std::string, Tensor, std::less<>>;

/// The arrays of a .npy file, a .npz archive or an ONNX TensorProto, told apart by content. `path` locates a
/// tensor's external data. Throws InputError.
NamedArrays parse_arrays(const Bytes& file, const std::string& path);

}  // namespace lamina::formats
