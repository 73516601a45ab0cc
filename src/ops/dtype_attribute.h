#pragma once

#include "base/dtype.h"
#include "base/error.h"
#include "graph/attributes.h"

namespace lamina::ops {

/// An attribute that holds ONNX's number for a dtype. Without a fallback it must be there.
inline DType dtype_attribute(const Attributes& attributes, std::string_view name,
                             DType fallback = DType::undefined) {
  if (!attributes.has(name) && fallback != DType::undefined) return fallback;
  const int64_t code = attributes.get_int(name);
  const std::optional<DType> dtype = dtype_from_code(code);
  if (!dtype || *dtype == DType::undefined)
    fail<UnsupportedError>("'{}' is {}, which is not a data type that Lamina has", name, code);
  return *dtype;
}

}  // namespace lamina::ops
