#pragma once

#include "lamina/lamina.hpp"

namespace lamina::formats::onnx {

/// Throws WireError.
Metadata parse_metadata(std::string_view model);

}  // namespace lamina::formats::onnx
