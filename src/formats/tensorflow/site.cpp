#include "formats/tensorflow/site.h"

#include "base/error.h"

namespace lamina::formats::tensorflow {
namespace {

/// Nothing for a function, an unknown rank, or what no operator needs.
std::optional<Attribute> converted(const AttrValue& value, const Bytes& file) {
  if (!value.is_list) {
    if (!value.ints.empty()) return value.ints[0];
    if (!value.floats.empty()) return value.floats[0];
    if (!value.strings.empty()) return std::string(value.strings[0]);
    if (!value.types.empty()) return static_cast<int64_t>(dtype_of(value.types[0]));
    if (!value.tensors.empty()) return read_tensor(value.tensors[0], file);
    const DeclaredShape shape = value.shapes.empty() ? std::nullopt : parse_shape(value.shapes[0]);
    if (!shape) return std::nullopt;
    std::vector<int64_t> dims;
    for (const DeclaredDim& dim : *shape) dims.push_back(dim.size);
    return dims;
  }
  if (!value.ints.empty()) return value.ints;
  if (!value.floats.empty()) return value.floats;
  if (!value.strings.empty()) return std::vector<std::string>(value.strings.begin(), value.strings.end());
  return std::nullopt;
}

}  // namespace

bool Site::flag(std::string_view attribute) const {
  const std::vector<int64_t> values = attr(attribute).ints;
  return !values.empty() && values[0] != 0;
}

int64_t Site::type_attr(std::string_view attribute) const {
  const std::vector<int64_t> types = attr(attribute).types;
  return types.empty() ? 0 : types[0];
}

const Item& Site::input(size_t index) const {
  if (index >= inputs.size()) fail<ModelError>("{}: input {} is missing", label, index);
  return inputs[index];
}

ValueId Site::value(size_t index) const {
  const Item& item = input(index);
  if (item.kind == Item::Kind::tensor || item.kind == Item::Kind::variable) return item.parts[0];
  return add(text("tf.{} on {}", node.op, item.kind == Item::Kind::complex ? "complex numbers" : "a list"),
             {});
}

ValueIds Site::add_as_is(ValueIds operands) const {
  Attributes attributes;
  for (const auto& [attribute, encoded] : node.attrs) {
    if (attribute.starts_with('_')) continue;
    if (std::optional<Attribute> value = converted(parse_attr(encoded), file))
      attributes.set(attribute, *std::move(value));
  }
  return block.add_node(text("tf.{}", node.op), label, std::move(operands), std::move(attributes),
                        std::max<size_t>(output_count, 1));
}

Items Site::add_unsupported(std::string_view why) const {
  ValueIds operands;
  for (const Item& item : inputs) {
    if (!item.parts.empty()) operands.push_back(item.parts[0]);
  }
  return tensors(block.add_node(text("tf.{} {}", node.op, why), label, std::move(operands), {},
                                std::max<size_t>(output_count, 1)));
}

Items Site::tensors(const ValueIds& values) const {
  Items items;
  for (const ValueId each : values) items.push_back(block.tensor(each));
  return items;
}

}  // namespace lamina::formats::tensorflow
