#pragma once

#include <optional>
#include <string_view>
#include <vector>

namespace lamina::formats::onnx {

/// What a call by hand needs to know of an operator in the newest opset. A model file says it all itself.
struct Schema {
  std::string_view name;
  /// A letter an input. Those with the same capital have the same type; `f` is float32, and `-` any other
  /// fixed type. The last letter also stands for all further inputs.
  std::string_view inputs;
  int min_outputs;
  /// "name:kind", with spaces between. A kind is `i`, `f`, `s` or `t`; a capital makes it a list.
  std::string_view attributes;

  char input_letter(size_t index) const;
  std::optional<char> attribute_kind(std::string_view attribute) const;
  std::vector<std::string_view> attribute_names() const;
};

/// Null for an operator that is not described.
const Schema* find_schema(std::string_view name);

}  // namespace lamina::formats::onnx
