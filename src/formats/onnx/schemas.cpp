#include "formats/onnx/schemas.h"

#include <algorithm>

namespace lamina::formats::onnx {
namespace {

constexpr Schema kSchemas[] = {
#include "formats/onnx/schema_rows.h"
    {"lamina.ToFormat", "A", 1, "block:i format:s groups:i"},
    {"lamina.FromFormat", "A-", 1, "block:i format:s groups:i"},
};

/// Calls `visit(name, kind)` for each attribute.
template <class Visit>
void for_each_attribute(std::string_view list, const Visit& visit) {
  for (size_t colon = list.find(':'); colon != std::string_view::npos; colon = list.find(':')) {
    visit(list.substr(0, colon), list[colon + 1]);
    list.remove_prefix(std::min(colon + 3, list.size()));
  }
}

}  // namespace

char Schema::input_letter(size_t index) const {
  return inputs.empty() ? '-' : inputs[std::min(index, inputs.size() - 1)];
}

std::optional<char> Schema::attribute_kind(std::string_view attribute) const {
  std::optional<char> found;
  for_each_attribute(attributes, [&](std::string_view own, char kind) {
    if (own == attribute) found = kind;
  });
  return found;
}

std::vector<std::string_view> Schema::attribute_names() const {
  std::vector<std::string_view> names;
  for_each_attribute(attributes, [&](std::string_view own, char /*kind*/) { names.push_back(own); });
  return names;
}

const Schema* find_schema(std::string_view name) {
  const auto* found = std::find_if(std::begin(kSchemas), std::end(kSchemas),
                                   [&](const Schema& schema) { return schema.name == name; });
  return found != std::end(kSchemas) ? found : nullptr;
}

}  // namespace lamina::formats::onnx
