#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/mapped_file.h"
#include "formats/onnx/external_data.h"
#include "graph/attributes.h"

namespace lamina::formats::onnx {

/// Decodes the tensors of one model file. Wherever the encoding allows, they refer to the file's bytes.
class TensorReader {
 public:
  TensorReader(const Bytes& file, ModelPath path) : owner_(file.owner), external_(std::move(path)) {}

  /// Reads a TensorProto.
  Tensor dense(std::string_view encoded);
  /// Reads a SparseTensorProto, and fills in its zeros.
  Tensor sparse(std::string_view encoded);

 private:
  std::shared_ptr<const void> owner_;
  ExternalData external_;
};

/// The value of an AttributeProto. A type becomes its dtype's number; graphs, and lists that no standard
/// operator takes, have none.
std::optional<Attribute> read_attribute(std::string_view encoded, TensorReader& tensors);

}  // namespace lamina::formats::onnx
