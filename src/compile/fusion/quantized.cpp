// Patterns in quantised models.

#include "compile/fusion/fuse.h"
#include "compile/fusion/match.h"
#include "compile/fusion/patterns.h"
#include "graph/prune.h"
#include "ops/quantized/rules.h"

namespace lamina::compile::fusion {
namespace {

using namespace ops::quantized;

/// Taking a residual moves a product past the nodes that make it, and keeps its input alive meanwhile.
constexpr int kMaxDelay = 4;

/// A copy of the integer product that makes the value, if nothing else reads that and it can take more steps.
std::optional<Node> integer_product(const Rewriter& graph, ValueId value) {
  const Node* node = sole_producer(graph, value);
  if (node == nullptr || (node->op != "lamina.IntegerMatMul" && node->op != "lamina.IntegerConv") ||
      node->input(kYZero) != kNoValue || node->attributes.has("activation")) {
    return std::nullopt;
  }
  Node product = *node;
  product.inputs.resize(kInputCount, kNoValue);
  return product;
}

bool replace_with_product(Rewriter& graph, const Node& product) {
  graph.set_label(product.label);
  return replace_with(graph, graph.add(product.op, product.inputs, product.attributes));
}

/// Whether the operand has one element, or one for each of the product's columns.
bool is_by_column(const Rewriter& graph, ValueId operand, const Node& product) {
  const Shape& shape = shape_of(graph, product.outputs[0]);
  const Shape& own = shape_of(graph, operand);
  if (own.size() > shape.size()) return false;
  const size_t columns = product.op == "lamina.IntegerConv" ? 1 : shape.size() - 1;
  for (size_t axis = shape.size() - own.size(), index = 0; index < own.size(); ++axis, ++index) {
    if (own[index] != 1 && (axis != columns || own[index] != shape[axis])) return false;
  }
  return true;
}

bool fuse_scale(Rewriter& graph, ValueId value, ValueId scale) {
  const Node* cast = sole_producer(graph, value, "Cast");
  std::optional<Node> product = cast != nullptr ? integer_product(graph, cast->inputs[0]) : std::nullopt;
  if (!product || product->inputs[kScale] != kNoValue || !is_by_column(graph, scale, *product)) return false;
  product->inputs[kScale] = scale;
  return replace_with_product(graph, *product);
}

bool fuse_term(Rewriter& graph, ValueId value, ValueId term) {
  std::optional<Node> product = integer_product(graph, value);
  if (!product || product->inputs[kResidual] != kNoValue) return false;
  if (product->inputs[kBias] == kNoValue && is_by_column(graph, term, *product)) {
    product->inputs[kBias] = term;
  } else if (shape_of(graph, term) == shape_of(graph, value) && made_by(graph, term, "Expand") == nullptr &&
             graph.position(term) <= graph.position(value) + kMaxDelay) {
    product->inputs[kResidual] = term;
  } else {
    return false;
  }
  return replace_with_product(graph, *product);
}

}  // namespace

bool fuse_integer_epilogue(Rewriter& graph) {
  const Node& node = graph.node();
  if (!is_float32(graph, node.outputs[0])) return false;
  if (node.op == "Mul" || node.op == "Add") {
    const auto fuse = node.op == "Mul" ? fuse_scale : fuse_term;
    return fuse(graph, graph.input(0), graph.input(1)) || fuse(graph, graph.input(1), graph.input(0));
  }
  const kernels::Activation activation = activation_of(graph, node);
  std::optional<Node> product = activation ? integer_product(graph, graph.input(0)) : std::nullopt;
  if (!product) return false;
  product->attributes.set("activation",
                          activation.kind == kernels::Activation::Kind::gelu_tanh ? "GeluTanh" : node.op);
  product->attributes.set("activation_alpha", activation.alpha);
  product->attributes.set("activation_beta", activation.beta);
  return replace_with_product(graph, *product);
}

namespace {

bool gather_before_dequantizing(Rewriter& graph) {
  if (graph.node().op != "Gather") return false;
  const Node* source = made_by(graph, graph.input(0), "DequantizeLinear");
  const ValueId indices = graph.input(1);
  if (source == nullptr || !graph.type(source->inputs[0]).constant || !graph.type(indices).shape ||
      graph.type(graph.node().outputs[0]).constant) {
    return false;
  }
  ValueIds inputs = source->inputs;
  Attributes attributes = source->attributes;
  const auto rank = std::ssize(shape_of(graph, inputs[0]));
  const int64_t gathered = floor_mod(graph.node().attributes.get_int("axis", 0), rank);
  const int64_t axis = floor_mod(attributes.get_int("axis", 1), rank);
  const bool has_blocks = attributes.get_int("block_size", 0) > 0;
  const auto varies = [&](ValueId value) {
    return value != kNoValue && graph.type(value).constant.size() > 1;
  };
  const auto is_computed = [&](ValueId value) { return value != kNoValue && !graph.type(value).constant; };
  if (std::any_of(inputs.begin(), inputs.end(), is_computed) || (has_blocks && axis == gathered))
    return false;

  const auto gather = [&](ValueId value) {
    return graph.add("Gather", {value, indices}, {{"axis", gathered}});
  };
  for (size_t index = 1; index < inputs.size(); ++index) {
    ValueId& numbers = inputs[index];
    if (!varies(numbers)) {
      numbers = with_shape(graph, numbers, {});
    } else if (has_blocks) {
      numbers = gather(numbers);
    } else if (axis == gathered) {
      Shape shape(static_cast<size_t>(rank), 1);
      shape[axis] = shape_of(graph, numbers)[0];
      numbers = gather(with_shape(graph, numbers, shape));
    }
  }
  inputs[0] = gather(inputs[0]);
  attributes.set("axis", axis > gathered ? axis + std::ssize(shape_of(graph, indices)) - 1 : axis);
  return replace_with(
      graph, graph.add(axis == gathered ? "lamina.Dequantize" : "DequantizeLinear", inputs, attributes));
}

}  // namespace

void keep_tables_quantized(Rewriter& rewriter) {
  Draft& draft = rewriter.draft();
  const auto dequantizes = [](const Node& node) { return node.op == "DequantizeLinear"; };
  if (std::none_of(draft.graph.nodes.begin(), draft.graph.nodes.end(), dequantizes)) return;
  rewriter.rewrite(&gather_before_dequantizing);
  std::vector<bool> is_needed;
  for (const Node& node : draft.graph.nodes) {
    is_needed.push_back(!dequantizes(node) || !draft.types[node.inputs[0]].constant ||
                        rewriter.readers(node.outputs[0]) > 0);
  }
  keep_flagged(draft.graph.nodes, is_needed);
  keep_flagged(draft.facts, is_needed);
}

}  // namespace lamina::compile::fusion
