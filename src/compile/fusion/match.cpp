#include "compile/fusion/match.h"

#include <cmath>

#include "base/tensor.h"
#include "ops/math/elementwise.h"

namespace lamina::compile::fusion {

const Node* made_by(const Rewriter& graph, ValueId value, std::string_view op) {
  const Node* node = graph.producer(value);
  return node != nullptr && node->op == op && node->outputs[0] == value ? node : nullptr;
}

const Node* sole_producer(const Rewriter& graph, ValueId value) {
  const Node* node = graph.producer(value);
  return node != nullptr && node->outputs.size() == 1 && graph.readers(value) == 1 ? node : nullptr;
}

const Node* sole_producer(const Rewriter& graph, ValueId value, std::string_view op) {
  const Node* node = sole_producer(graph, value);
  return node != nullptr && node->op == op ? node : nullptr;
}

bool is_float32(const Rewriter& graph, ValueId value) {
  return value != kNoValue && graph.type(value).dtype == DType::float32;
}

std::optional<double> scalar_of(const Rewriter& graph, ValueId value) {
  if (value == kNoValue) return std::nullopt;
  const Tensor& constant = graph.type(value).constant;
  if (!constant || constant.size() != 1) return std::nullopt;
  return to_doubles(constant)[0];
}

bool is_near(double a, double b) { return std::abs(a - b) <= 1e-6 * std::min(std::abs(a), std::abs(b)); }

std::optional<Scaled> as_scaled(const Rewriter& graph, const Node& node) {
  const bool divides = node.op == "Div";
  if ((!divides && node.op != "Mul") || !is_float32(graph, node.outputs[0])) return std::nullopt;
  for (size_t side = divides ? 1 : 0; side < 2; ++side) {
    const std::optional<double> number = scalar_of(graph, node.inputs[side]);
    const ValueId value = node.inputs[1 - side];
    if (!number || shape_of(graph, value) != shape_of(graph, node.outputs[0])) continue;
    const double factor = divides ? 1 / *number : *number;
    if (std::isnormal(static_cast<float>(factor))) return Scaled{value, factor};
  }
  return std::nullopt;
}

kernels::Activation activation_of(const Rewriter& graph, const Node& node) {
  const auto* op = dynamic_cast<const ops::Elementwise*>(graph.facts(node).op.get());
  return op != nullptr && is_float32(graph, node.outputs[0]) ? op->activation() : kernels::Activation{};
}

bool is_reshape(const Node& node) {
  return node.op == "Reshape" || node.op == "Unsqueeze" || node.op == "Squeeze" || node.op == "Flatten";
}

std::vector<int64_t> permutation_of(const Rewriter& graph, const Node& transpose) {
  std::vector<int64_t> axes = transpose.attributes.get_ints("perm");
  const int64_t rank = std::ssize(shape_of(graph, transpose.inputs[0]));
  if (axes.empty()) {
    for (int64_t axis = rank; axis-- > 0;) axes.push_back(axis);
  }
  for (int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  return axes;
}

ValueId reshaped(Rewriter& graph, ValueId value, const Shape& shape) {
  if (shape_of(graph, value) == shape) return value;
  // Inferring it could fail to prove what the caller knows, and would then add a rule about the inputs.
  return graph.add_inferred("Reshape", {value, kNoValue}, {.op = ops::registry().find("Reshape")->make()},
                            Type::tensor(graph.type(value).dtype, shape));
}

}  // namespace lamina::compile::fusion
