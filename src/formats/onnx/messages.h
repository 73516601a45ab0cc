#pragma once

// The structure of an ONNX file, as views of its bytes. Tensors, types and attribute values stay encoded.

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/small_vector.h"
#include "graph/graph.h"
#include "lamina/error.hpp"

namespace lamina::formats::onnx {

/// How deep subgraphs, function calls and types may nest.
inline constexpr int kMaxNesting = 64;

using Names = SmallVector<std::string_view, 4>;

struct GraphMessage;

struct AttributeMessage {
  std::string_view name;
  std::string_view reference;  ///< In a function: the attribute of the call that gives the value.
  std::string_view encoded;
  std::shared_ptr<const GraphMessage> graph;
};

struct NodeMessage {
  std::string_view name;
  std::string_view op;
  std::string_view domain;  ///< Empty for the standard one.
  std::string_view overload;
  Names inputs;
  Names outputs;
  std::vector<AttributeMessage> attributes;
  /// The names that its subgraphs take from the graphs around them.
  std::vector<std::string_view> captures;
};

struct ValueMessage {
  std::string_view name;
  std::string_view type;
};

struct InitializerMessage {
  std::string_view name;
  std::string_view encoded;
  bool sparse = false;
};

struct GraphMessage {
  std::vector<NodeMessage> nodes;
  std::vector<InitializerMessage> initializers;
  std::vector<ValueMessage> inputs;
  std::vector<ValueMessage> outputs;
  std::vector<ValueMessage> value_info;
};

struct FunctionMessage {
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  Names inputs;
  Names outputs;
  std::vector<AttributeMessage> defaults;
  std::vector<NodeMessage> nodes;
  std::optional<int64_t> opset;  ///< Of the standard domain.
};

struct ModelMessage {
  int64_t ir_version = 0;
  std::string_view producer;
  bool imports_opsets = false;
  std::optional<int64_t> opset;  ///< Of the standard domain.
  std::optional<GraphMessage> graph;
  std::vector<FunctionMessage> functions;
};

/// Throws WireError.
ModelMessage parse_model(std::string_view encoded);

/// A type that Lamina does not have.
class MissingType : public UnsupportedError {
 public:
  explicit MissingType(const std::string& phrase)
      : UnsupportedError(phrase + " is not supported"), name(phrase) {}
  std::string name;  ///< Such as "the dtype string".
};

/// Reads a TypeProto. Throws MissingType.
DeclaredType parse_type(std::string_view encoded);

/// Throws MissingType.
DType parse_dtype(int64_t code);

}  // namespace lamina::formats::onnx
