#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "base/mapped_file.h"
#include "graph/graph.h"

// TensorFlow's messages. They refer to the encoded bytes, and parsers throw WireError.
namespace lamina::formats::tensorflow {

/// Some of TensorFlow's own numbers for types.
enum TypeCode : std::uint8_t { kString = 7, kComplex64 = 8, kComplex128 = 18, kResource = 20, kVariant = 21 };

/// `undefined` for a type that Lamina lacks. A reference type gives the type that it refers to.
DType dtype_of(int64_t code);
/// Such as "string".
std::string type_name(int64_t code);

using DeclaredShape = std::optional<std::vector<DeclaredDim>>;
/// A TensorShapeProto.
DeclaredShape parse_shape(std::string_view encoded);

/// Encoded AttrValues, by name.
using AttrMap = std::vector<std::pair<std::string_view, std::string_view>>;

struct FunctionName {
  std::string_view name;
  AttrMap attrs;
};

/// An AttrValue. A single value is held as a list of one.
struct AttrValue {
  bool is_list = false;
  std::vector<std::string_view> strings;
  std::vector<int64_t> ints;  ///< Bools too.
  std::vector<float> floats;
  std::vector<int64_t> types;
  std::vector<std::string_view> shapes;
  std::vector<std::string_view> tensors;
  std::vector<FunctionName> functions;
  std::string_view placeholder;  ///< In a function: the name of the attribute that this one stands for.
};
AttrValue parse_attr(std::string_view encoded);
/// Empty if there is no such attribute.
AttrValue find_attr(const AttrMap& attrs, std::string_view name);

struct NodeDef {
  std::string_view name;
  std::string_view op;
  /// "node", "node:1" or "^node"; in a function also "argument" and "node:output_name:0".
  std::vector<std::string_view> inputs;
  AttrMap attrs;
};
NodeDef parse_node(std::string_view encoded);

struct FunctionDef {
  struct Argument {
    std::string_view name;
    int64_t type = 0;
    std::string_view type_attr;
    bool is_list = false;
    AttrMap attrs;
    DeclaredType handle;  ///< For a resource: what it holds, if the file says.
  };

  std::string_view name;
  std::vector<Argument> inputs;
  std::vector<Argument> outputs;
  AttrMap defaults;  ///< Of the attributes that a call sets.
  AttrMap attrs;
  std::vector<NodeDef> nodes;
  std::map<std::string_view, std::string_view> results;  ///< The tensor for each output's name.
  std::vector<std::string_view> control_results;         ///< Nodes that must run.
};

struct GraphDef {
  std::vector<NodeDef> nodes;
  std::map<std::string_view, FunctionDef> functions;
  int64_t producer = 0;
};
GraphDef parse_graph(std::string_view encoded);

/// "node:1" as {"node", 1}, and "node" as {"node", 0}.
std::pair<std::string_view, int> split_tensor_name(std::string_view name);

/// A TensorProto. Raw elements are not copied, and one that fills a tensor is broadcast. A complex tensor
/// gets a last axis of 2. Throws UnsupportedError for a type that Lamina lacks.
Tensor read_tensor(std::string_view encoded, const Bytes& file);
/// The elements of a TensorProto of strings.
std::vector<std::string_view> read_strings(std::string_view encoded);

}  // namespace lamina::formats::tensorflow
