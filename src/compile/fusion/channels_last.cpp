// A channels-last graph has a Transpose on each side of every convolution and pool. They cost nothing, but
// stand between a convolution and what it could fuse. So the second moves down until it meets the next first.

#include <numeric>

#include "base/tensor.h"
#include "compile/fusion/match.h"
#include "compile/fusion/patterns.h"
#include "ops/math/elementwise.h"

namespace lamina::compile::fusion {
namespace {

using Permutation = std::vector<int64_t>;

/// How far back a matrix product is looked for: past a reshape, a bias, a scale and an activation.
constexpr int kMaxEpilogue = 4;

/// [0, 2, 3, 1]. It also gives the channels-first axis for each channels-last one.
Permutation to_last(size_t rank) {
  Permutation axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  return axes;
}

/// [0, 3, 1, 2]
Permutation to_first(size_t rank) {
  Permutation axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  std::rotate(axes.begin() + 1, axes.end() - 1, axes.end());
  return axes;
}

/// The input of the Transpose that makes the value, if that has the permutation; or kNoValue.
ValueId before_transpose(const Rewriter& graph, ValueId value, Permutation (*permutation)(size_t)) {
  const Node* node = made_by(graph, value, "Transpose");
  const size_t rank = node != nullptr ? shape_of(graph, value).size() : 0;
  return rank >= 3 && permutation_of(graph, *node) == permutation(rank) ? node->inputs[0] : kNoValue;
}

ValueId channels_last(Rewriter& graph, ValueId value) {
  return graph.add("Transpose", {value}, {{"perm", to_last(shape_of(graph, value).size())}});
}

/// The value may have a lower rank, and broadcast.
ValueId channels_first(Rewriter& graph, ValueId value, size_t rank) {
  Shape shape = shape_of(graph, value);
  const ValueId source = before_transpose(graph, value, to_last);
  if (source != kNoValue && shape.size() == rank) return source;
  shape.insert(shape.begin(), rank - shape.size(), 1);
  value = graph.type(value).constant ? graph.reshape(value, shape) : reshaped(graph, value, shape);
  return graph.add("Transpose", {value}, {{"perm", to_first(rank)}});
}

bool is_elementwise(const Rewriter& graph, const Node& node) {
  return dynamic_cast<const ops::Elementwise*>(graph.facts(node).op.get()) != nullptr;
}

bool follows_matrix_product(const Rewriter& graph, ValueId value, int steps = kMaxEpilogue) {
  const Node* node = graph.producer(value);
  if (node == nullptr || node->op.ends_with("MatMul")) return node != nullptr;
  return steps > 0 && (is_reshape(*node) || is_elementwise(graph, *node)) &&
         std::any_of(node->inputs.begin(), node->inputs.end(), [&](ValueId input) {
           return graph.readers(input) == 1 && follows_matrix_product(graph, input, steps - 1);
         });
}

/// Whether the value is a computed image with its channels moved last. After a reshape, the same permutation
/// arranges tokens or heads for a matrix product instead.
bool is_turned_image(const Rewriter& graph, ValueId value, size_t rank) {
  const ValueId source = before_transpose(graph, value, to_last);
  const Node* node = graph.producer(source);
  return node != nullptr && shape_of(graph, value).size() == rank && !is_reshape(*node) &&
         !follows_matrix_product(graph, source);
}

bool move_elementwise(Rewriter& graph, Node& node, size_t rank) {
  const Shape& result = shape_of(graph, node.outputs[0]);
  const ValueIds operands = graph.node().inputs;
  // The node is better left as that product's epilogue.
  if (std::any_of(operands.begin(), operands.end(), [&](ValueId operand) {
        return follows_matrix_product(graph, operand) && shape_of(graph, operand) == result;
      })) {
    return false;
  }
  for (size_t index = 0; index < operands.size(); ++index) {
    if (operands[index] == kNoValue) continue;
    const Shape& shape = shape_of(graph, operands[index]);
    if (shape.size() == rank || std::any_of(shape.begin(), shape.end(), [](Expr dim) { return dim != 1; }))
      node.inputs[index] = channels_first(graph, operands[index], rank);
  }
  return true;
}

int64_t moved_axis(int64_t axis, size_t rank) {
  return to_last(rank)[axis < 0 ? axis + static_cast<int64_t>(rank) : axis];
}

/// Renumbers the axes that an input lists.
bool move_listed_axes(Rewriter& graph, Node& node, size_t index, size_t rank) {
  if (node.input(index) == kNoValue || !graph.type(node.inputs[index]).constant) return false;
  std::vector<int64_t> axes = to_ints(graph.type(node.inputs[index]).constant);
  for (int64_t& axis : axes) axis = moved_axis(axis, rank);
  node.inputs[index] = graph.constant(int_list(axes));
  return true;
}

/// Makes a copy of the current node work on channels-first operands; or adds nothing and returns false.
bool move(Rewriter& graph, Node& node, size_t rank) {
  if (is_elementwise(graph, graph.node())) return move_elementwise(graph, node, rank);
  if (node.op == "Concat" || node.op == "lamina.Narrow") {
    node.attributes.set("axis", moved_axis(node.attributes.get_int("axis"), rank));
  } else if (node.op == "Pad") {
    const std::vector<Expr>& given = graph.facts(graph.node()).params;
    Shape pads;
    for (const int64_t end : {0, 1}) {
      for (const int64_t axis : to_first(rank)) pads.push_back(given[2 * axis + end]);
    }
    node.inputs = {node.inputs[0], graph.ints(pads), graph.input(2)};
  } else if (node.op == "Slice") {
    if (!move_listed_axes(graph, node, 3, rank)) return false;
  } else if (!node.op.starts_with("Reduce") || !move_listed_axes(graph, node, 1, rank)) {
    return false;
  }
  const size_t images = node.op == "Concat" ? node.inputs.size() : 1;
  for (size_t index = 0; index < images; ++index)
    node.inputs[index] = channels_first(graph, node.inputs[index], rank);
  return true;
}

template <class List>
List without(List list, size_t index) {
  list.erase(list.begin() + static_cast<int64_t>(index));
  return list;
}

/// A channels-first image without one of its spatial axes, which is 1, from before the views that add it.
ValueId squeezed(Rewriter& graph, ValueId image, size_t unit) {
  const ValueId turned = before_transpose(graph, image, to_first);
  const Node* widening = graph.producer(turned);
  if (widening != nullptr && is_reshape(*widening) &&
      shape_of(graph, widening->inputs[0]) == without(shape_of(graph, turned), 1 + unit)) {
    return channels_first(graph, widening->inputs[0], 3);
  }
  return reshaped(graph, image, without(shape_of(graph, image), 2 + unit));
}

}  // namespace

bool sink_transpose(Rewriter& graph) {
  const Node& current = graph.node();
  const std::optional<Shape>& result = graph.type(current.outputs[0]).shape;
  if (current.outputs.size() != 1 || !result) return false;
  const size_t rank = result->size();
  if (std::none_of(current.inputs.begin(), current.inputs.end(),
                   [&](ValueId input) { return is_turned_image(graph, input, rank); })) {
    return false;
  }
  Node node = current;
  for (size_t index = 0; index < node.inputs.size(); ++index)
    node.inputs[index] = graph.operand(current, index);
  if (!move(graph, node, rank)) return false;
  return replace_with(graph, channels_last(graph, graph.add(node.op, node.inputs, node.attributes)));
}

bool squeeze_convolution(Rewriter& graph) {
  if (!is_reshape(graph.node()) || graph.readers(graph.input(0)) != 1) return false;
  const Node* found = sole_producer(graph, before_transpose(graph, graph.input(0), to_last), "Conv");
  const Shape& result = shape_of(graph, graph.input(0));
  if (found == nullptr || result.size() != 4) return false;
  const Shape& image = shape_of(graph, found->inputs[0]);
  const Shape& filter = shape_of(graph, found->inputs[1]);
  const size_t unit = image[2] == 1 && filter[2] == 1 ? 0 : 1;  // Among the spatial axes.
  if (image[2 + unit] != 1 || filter[2 + unit] != 1 || graph.facts(*found).params[unit] != 0 ||
      result[1 + unit] != 1 || without(result, 1 + unit) != shape_of(graph, graph.node().outputs[0])) {
    return false;
  }

  Node conv = *found;
  for (const char* name : {"strides", "dilations", "kernel_shape", "pads"}) {
    std::vector<int64_t> list = conv.attributes.get_ints(name);
    if (list.size() == 4) list = without(list, 2 + unit);
    if (!list.empty()) conv.attributes.set(name, without(list, unit));
  }
  graph.set_label(conv.label);
  conv.inputs[0] = squeezed(graph, conv.inputs[0], unit);
  conv.inputs[1] = graph.reshape(conv.inputs[1], without(filter, 2 + unit));
  return replace_with(graph, channels_last(graph, graph.add("Conv", conv.inputs, conv.attributes)));
}

}  // namespace lamina::compile::fusion
