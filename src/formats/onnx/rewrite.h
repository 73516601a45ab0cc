#pragma once

#include "base/error.h"
#include "base/tensor.h"
#include "graph/graph.h"

namespace lamina::formats::onnx {

/// One old node on its way to the newest form. Helper nodes are appended at once, so they come before it.
struct Rewrite {
  Graph& graph;
  Node& node;
  int64_t opset;

  ValueId input(size_t index) const {
    if (node.input(index) == kNoValue) fail<ModelError>("input {} is missing", index);
    return node.inputs[index];
  }

  void set_input(size_t index, ValueId value) const {
    if (node.inputs.size() <= index) node.inputs.resize(index + 1, kNoValue);
    node.inputs[index] = value;
  }

  ValueId emit(std::string op, ValueIds inputs, Attributes attributes = {}) const {
    const ValueId result = graph.add_value();
    graph.nodes.push_back({std::move(op), node.label, std::move(inputs), {result}, std::move(attributes)});
    return result;
  }

  ValueId ints(std::initializer_list<int64_t> values) const { return graph.add_constant(int_list(values)); }
  ValueId real(float value) const { return graph.add_constant(scalar(DType::float32, value)); }
  /// A scalar with the dtype of the first input, which is not known yet.
  ValueId real_like_data(float value) const { return emit("CastLike", {real(value), input(0)}); }
  ValueId rank_of(ValueId value) const { return emit("Shape", {emit("Shape", {value})}); }

  /// Returns the attribute, which the newest form does not have.
  int64_t take_int(std::string_view name, int64_t fallback) const {
    const int64_t value = node.attributes.get_int(name, fallback);
    node.attributes.erase(name);
    return value;
  }

  float take_float(std::string_view name, float fallback) const {
    const float value = node.attributes.get_float(name, fallback);
    node.attributes.erase(name);
    return value;
  }

  void move_list_to_input(std::string_view name, size_t index) const {
    if (!node.attributes.has(name)) return;
    set_input(index, graph.add_constant(int_list(node.attributes.get_ints(name))));
    node.attributes.erase(name);
  }

  void move_float_to_input(std::string_view name, size_t index) const {
    if (node.attributes.has(name)) set_input(index, real_like_data(take_float(name, 0)));
  }

  void set_default(std::string_view name, Attribute value) const {
    if (!node.attributes.has(name)) node.attributes.set(name, std::move(value));
  }

  /// Turns the node into another operator, with the same outputs.
  void become(std::string op, ValueIds inputs) const {
    node = {std::move(op), node.label, std::move(inputs), node.outputs};
  }

  void rename_mode(std::string_view from, std::string to) const {
    if (node.attributes.get_string("mode", "") == from) node.attributes.set("mode", std::move(to));
  }
};

/// What became of an operator.
struct Change {
  std::string_view op;
  int64_t opset;  ///< The first in which the operator needs no rewriting.
  void (*rewrite)(const Rewrite&);
  /// Those that the newest form does not have, with spaces between.
  std::string_view old_attributes = {};
};

/// The experimental operators, which left the standard with opset 10 but are still in published models.
std::span<const Change> experimental_operators();

}  // namespace lamina::formats::onnx
