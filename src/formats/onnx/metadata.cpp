#include "formats/onnx/metadata.h"

#include "formats/wire.h"

// Field numbers are those of onnx.proto.

namespace lamina::formats::onnx {
namespace {

/// The message that a path of field numbers leads to.
std::optional<std::string_view> descend(std::string_view message, std::initializer_list<std::uint32_t> path) {
  for (const std::uint32_t number : path) {
    std::optional<std::string_view> found;
    for_each_field(message, [&](const Field& field) {
      if (field.number() == number) found = field.bytes();
    });
    if (!found) return std::nullopt;
    message = *found;
  }
  return message;
}

std::string string_at(std::string_view message, std::uint32_t number) {
  return std::string(descend(message, {number}).value_or(""));
}

void parse_declared_shape(std::string_view value, Metadata& metadata) {
  const std::optional<std::string_view> shape = descend(value, {2, 1, 2});
  if (!shape) return;
  std::vector<Dim> dims;
  for_each_field(*shape, [&](const Field& encoded) {
    if (encoded.number() != 1) return;
    Dim& dim = dims.emplace_back(std::int64_t{-1});
    for_each_field(encoded.bytes(), [&](const Field& field) {
      if (field.number() == 1) dim = std::max<std::int64_t>(field.integer(), -1);
      if (field.number() == 2 && !field.bytes().empty()) dim = std::string(field.bytes());
    });
  });
  metadata.declared_shapes.emplace(string_at(value, 1), std::move(dims));
}

void parse_graph(std::string_view graph, Metadata& metadata) {
  for_each_field(graph, [&](const Field& field) {
    if (field.number() == 2) metadata.graph_name = field.bytes();
    if (field.number() == 10) metadata.graph_description = field.bytes();
    if (field.number() == 11 || field.number() == 12) parse_declared_shape(field.bytes(), metadata);
  });
}

}  // namespace

Metadata parse_metadata(std::string_view model) {
  Metadata metadata;
  for_each_field(model, [&](const Field& field) {
    switch (field.number()) {
      case 2: metadata.producer_name = field.bytes(); break;
      case 4: metadata.domain = field.bytes(); break;
      case 5: metadata.version = field.integer(); break;
      case 6: metadata.description = field.bytes(); break;
      case 7: parse_graph(field.bytes(), metadata); break;
      case 14: metadata.custom[string_at(field.bytes(), 1)] = string_at(field.bytes(), 2); break;
      default: break;
    }
  });
  return metadata;
}

}  // namespace lamina::formats::onnx
