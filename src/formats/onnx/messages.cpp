#include "formats/onnx/messages.h"

#include <unordered_set>

#include "base/dtype.h"
#include "base/error.h"
#include "formats/wire.h"

// Field numbers are those of onnx.proto.

namespace lamina::formats::onnx {
namespace {

GraphMessage parse_graph(std::string_view encoded, int depth);

std::string_view parse_domain(const Field& field) {
  return field.bytes() == "ai.onnx" ? std::string_view() : field.bytes();
}

/// The last field with this number; empty if there is none.
std::string_view bytes_of_field(std::string_view message, std::uint32_t number) {
  std::string_view found;
  for_each_field(message, [&](const Field& field) {
    if (field.number() == number) found = field.bytes();
  });
  return found;
}

void parse_opset(std::string_view encoded, std::optional<int64_t>& standard_opset) {
  std::string_view domain;
  int64_t version = 0;
  for_each_field(encoded, [&](const Field& field) {
    if (field.number() == 1) domain = parse_domain(field);
    if (field.number() == 2) version = field.integer();
  });
  if (domain.empty()) standard_opset = version;
}

AttributeMessage parse_attribute(std::string_view encoded, int depth) {
  AttributeMessage attribute;
  attribute.encoded = encoded;
  for_each_field(encoded, [&](const Field& field) {
    switch (field.number()) {
      case 1: attribute.name = field.bytes(); break;
      case 6: attribute.graph = std::make_shared<GraphMessage>(parse_graph(field.bytes(), depth + 1)); break;
      case 21: attribute.reference = field.bytes(); break;
      default: break;
    }
  });
  return attribute;
}

std::vector<std::string_view> find_captures(const NodeMessage& owner) {
  std::vector<std::string_view> captures;
  std::unordered_set<std::string_view> captured;
  for (const AttributeMessage& attribute : owner.attributes) {
    if (!attribute.graph) continue;
    const GraphMessage& graph = *attribute.graph;
    std::unordered_set<std::string_view> local;
    for (const ValueMessage& input : graph.inputs) local.insert(input.name);
    for (const InitializerMessage& initializer : graph.initializers) local.insert(initializer.name);
    for (const NodeMessage& node : graph.nodes) local.insert(node.outputs.begin(), node.outputs.end());
    const auto use = [&](std::string_view name) {
      if (!name.empty() && !local.contains(name) && captured.insert(name).second) captures.push_back(name);
    };
    for (const NodeMessage& node : graph.nodes) {
      for (const std::string_view name : node.inputs) use(name);
      for (const std::string_view name : node.captures) use(name);
    }
    for (const ValueMessage& output : graph.outputs) use(output.name);
  }
  return captures;
}

NodeMessage parse_node(std::string_view encoded, int depth) {
  NodeMessage node;
  for_each_field(encoded, [&](const Field& field) {
    switch (field.number()) {
      case 1: node.inputs.push_back(field.bytes()); break;
      case 2: node.outputs.push_back(field.bytes()); break;
      case 3: node.name = field.bytes(); break;
      case 4: node.op = field.bytes(); break;
      case 5: node.attributes.push_back(parse_attribute(field.bytes(), depth)); break;
      case 7: node.domain = parse_domain(field); break;
      case 8: node.overload = field.bytes(); break;
      default: break;
    }
  });
  if (node.op.empty()) throw WireError("a node has no operator");
  node.captures = find_captures(node);
  return node;
}

ValueMessage parse_value(std::string_view encoded) {
  return {bytes_of_field(encoded, 1), bytes_of_field(encoded, 2)};
}

InitializerMessage parse_initializer(std::string_view encoded, bool sparse) {
  return {bytes_of_field(sparse ? bytes_of_field(encoded, 1) : encoded, 8), encoded, sparse};
}

GraphMessage parse_graph(std::string_view encoded, int depth) {
  if (depth > kMaxNesting) fail<UnsupportedError>("subgraphs nest more than {} deep", kMaxNesting);
  GraphMessage graph;
  for_each_field(encoded, [&](const Field& field) {
    switch (field.number()) {
      case 1: graph.nodes.push_back(parse_node(field.bytes(), depth)); break;
      case 5: graph.initializers.push_back(parse_initializer(field.bytes(), false)); break;
      case 11: graph.inputs.push_back(parse_value(field.bytes())); break;
      case 12: graph.outputs.push_back(parse_value(field.bytes())); break;
      case 13: graph.value_info.push_back(parse_value(field.bytes())); break;
      case 15: graph.initializers.push_back(parse_initializer(field.bytes(), true)); break;
      default: break;
    }
  });
  return graph;
}

FunctionMessage parse_function(std::string_view encoded) {
  FunctionMessage function;
  for_each_field(encoded, [&](const Field& field) {
    switch (field.number()) {
      case 1: function.name = field.bytes(); break;
      case 4: function.inputs.push_back(field.bytes()); break;
      case 5: function.outputs.push_back(field.bytes()); break;
      case 7: function.nodes.push_back(parse_node(field.bytes(), 0)); break;
      case 9: parse_opset(field.bytes(), function.opset); break;
      case 10: function.domain = parse_domain(field); break;
      case 11: function.defaults.push_back(parse_attribute(field.bytes(), 0)); break;
      case 13: function.overload = field.bytes(); break;
      default: break;
    }
  });
  return function;
}

DeclaredDim parse_dim(std::string_view encoded) {
  DeclaredDim dim;
  for_each_field(encoded, [&](const Field& field) {
    if (field.number() == 1) dim = {std::max<int64_t>(field.integer(), -1), {}};
    if (field.number() == 2) dim = {-1, std::string(field.bytes())};
  });
  // Exporters write these for any unknown size, so two of them need not be equal.
  if (dim.name == "?" || dim.name == "None" || dim.name == "-1") dim.name.clear();
  return dim;
}

void parse_tensor_type(std::string_view encoded, DeclaredType& type) {
  for_each_field(encoded, [&](const Field& field) {
    if (field.number() == 1 && field.integer() != 0) type.dtype = parse_dtype(field.integer());
    if (field.number() != 2) return;
    std::vector<DeclaredDim> shape;
    for_each_field(field.bytes(), [&](const Field& dim) {
      if (dim.number() == 1) shape.push_back(parse_dim(dim.bytes()));
    });
    type.shape = std::move(shape);
  });
}

void parse_type_into(std::string_view encoded, DeclaredType& type) {
  for_each_field(encoded, [&](const Field& field) {
    switch (field.number()) {
      case 1: parse_tensor_type(field.bytes(), type); break;
      case 4:
        if (type.is_sequence) throw MissingType("a sequence of sequences");
        type.is_sequence = true;
        parse_type_into(bytes_of_field(field.bytes(), 1), type);
        break;
      case 5: throw MissingType("a map");
      case 8: throw MissingType("a sparse type");
      case 9:
        if (type.is_sequence || type.is_optional) throw MissingType("a nested optional");
        type.is_optional = true;
        parse_type_into(bytes_of_field(field.bytes(), 1), type);
        break;
      default: break;
    }
  });
}

std::string missing_dtype_name(int64_t code) {
  if (code == 8) return "string";
  if (code == 14) return "complex64";
  if (code == 15) return "complex128";
  return text("number {}", code);
}

}  // namespace

ModelMessage parse_model(std::string_view encoded) {
  ModelMessage model;
  for_each_field(encoded, [&](const Field& field) {
    switch (field.number()) {
      case 1: model.ir_version = field.integer(); break;
      case 2: model.producer = field.bytes(); break;
      case 7: model.graph = parse_graph(field.bytes(), 0); break;
      case 8:
        model.imports_opsets = true;
        parse_opset(field.bytes(), model.opset);
        break;
      case 25: model.functions.push_back(parse_function(field.bytes())); break;
      default: break;
    }
  });
  return model;
}

DeclaredType parse_type(std::string_view encoded) {
  DeclaredType type;
  parse_type_into(encoded, type);
  return type;
}

DType parse_dtype(int64_t code) {
  if (code <= 0) fail<ModelError>("it has no dtype");
  const std::optional<DType> dtype = dtype_from_code(code);
  if (!dtype) throw MissingType("the dtype " + missing_dtype_name(code));
  return *dtype;
}

}  // namespace lamina::formats::onnx
