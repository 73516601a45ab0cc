#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/small_vector.h"
#include "graph/attributes.h"

namespace lamina {

using ValueId = std::int32_t;
using ValueIds = SmallVector<ValueId, 4>;
/// An optional input or output that is left out.
inline constexpr ValueId kNoValue = -1;

/// A dim as a file or a user declares it: a number, a name, or neither. Equal names mean equal sizes.
struct DeclaredDim {
  int64_t size = -1;
  std::string name;
};

struct DeclaredType {
  DType dtype = DType::undefined;
  std::optional<std::vector<DeclaredDim>> shape;  ///< Absent when the rank is unknown.
  bool is_sequence = false;                       ///< Then `dtype` and `shape` describe each item.
  bool is_optional = false;
};

struct Value {
  std::string name;       ///< Empty for a value that Lamina introduced.
  Tensor constant;        ///< Set for a weight or a literal. It may be unaligned, in a mapped file.
  DeclaredType declared;  ///< Binding for a model's input; anywhere else a hint.
};

struct Graph;

/// One operator, in the vocabulary of the newest ONNX opset.
struct Node {
  std::string op;     ///< "Conv"; outside the standard domain, "com.microsoft.Gelu" or "lamina.Moments".
  std::string label;  ///< How messages name the source node that this one stands for: "Conv 'stem'".
  ValueIds inputs;
  ValueIds outputs;
  Attributes attributes;

  /// If: then, else. Loop and Scan: the body. A subgraph sees nothing of the graph around it: the last
  /// `captures` inputs of the node are passed, in order, as the last inputs of each of its subgraphs.
  std::vector<std::shared_ptr<const Graph>> subgraphs;
  int captures = 0;

  ValueId input(size_t index) const { return index < inputs.size() ? inputs[index] : kNoValue; }
};

/// Each value is an input, a constant, or the output of one node, and nodes are in an order that can run.
struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;  ///< Any values; one may appear twice.

  ValueId add_value(Value value = {}) {
    values.push_back(std::move(value));
    return static_cast<ValueId>(values.size() - 1);
  }
  ValueId add_constant(Tensor tensor) { return add_value({{}, std::move(tensor), {}}); }
};

}  // namespace lamina
