#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "base/mapped_file.h"
#include "formats/model_path.h"

namespace lamina::formats::onnx {

/// The files beside a model that hold its weights. Each is opened once.
class ExternalData {
 public:
  explicit ExternalData(ModelPath model_path) : model_path_(std::move(model_path)) {}

  /// The bytes that a tensor's `external_data` entries point to; `size` of them, unless they give a length.
  Bytes find(const std::vector<std::string_view>& entries, std::int64_t size);

 private:
  const Bytes& open(std::string_view location);

  ModelPath model_path_;
  std::map<std::string_view, Bytes> files_;
};

}  // namespace lamina::formats::onnx
