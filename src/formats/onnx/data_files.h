#pragma once

#include <string>
#include <string_view>

namespace lamina::formats::onnx {

/// Throws InputError unless a copy of the model at `new_path` would find the same external data as the one at
/// `path`, and overwrite none of it. Throws std::system_error if a file cannot be read.
void check_data_files(std::string_view model, const std::string& path, const std::string& new_path);

}  // namespace lamina::formats::onnx
