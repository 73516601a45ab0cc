#include "compile/fusion/attention_match.h"

#include <cmath>

#include "kernels/attention/attention.h"

namespace lamina::compile::fusion {
namespace {

/// The most nodes between the first product and the softmax. It bounds the search.
constexpr int kMaxSteps = 10;

bool multiplies_matrices(const Rewriter& graph, const Node& node) {
  return node.op == "MatMul" && is_float32(graph, node.outputs[0]) &&
         shape_of(graph, node.inputs[0]).size() >= 2 && shape_of(graph, node.inputs[1]).size() >= 2;
}

/// Whether the node regroups the matrices of `frame`. If its result only broadcasts to that, the axes of its
/// input do not number them.
bool regroups_frame(const Rewriter& graph, const Node& node, const Shape& frame) {
  return regroups(graph, node) && leading_axes(shape_of(graph, node.outputs[0])) == frame;
}

/// A walk from the softmax back to the product of Q and K. It is copied wherever there is a choice.
struct ScoreWalk {
  const Rewriter& graph;
  AttentionMatch match;
  Shape frame;
  int steps = 0;

  std::optional<AttentionMatch> from(ValueId scores) {
    const Node* node = sole_producer(graph, scores);
    if (node == nullptr || ++steps > kMaxSteps) return std::nullopt;
    if (multiplies_matrices(graph, *node)) {
      match.q = {node->inputs[0], frame};
      match.transposed_k = {node->inputs[1], frame};
      return match;
    }
    if (regroups_frame(graph, *node, frame)) {
      frame = leading_axes(shape_of(graph, node->inputs[0]));
      return from(node->inputs[0]);
    }
    if (const std::optional<Scaled> scaled = as_scaled(graph, *node)) {
      match.scale *= static_cast<float>(scaled->factor);
      return std::isnormal(match.scale) ? from(scaled->value) : std::nullopt;
    }
    for (size_t side = 0; side < node->inputs.size(); ++side) {
      ScoreWalk branch = *this;
      if (!branch.take(*node, side)) continue;
      if (std::optional<AttentionMatch> found = branch.from(node->inputs[side])) return found;
    }
    return std::nullopt;
  }

  /// Records what the node does, supposing that the scores are its input `side`.
  bool take(const Node& node, size_t side) {
    if (match.row_factor) return false;  // It would scale an earlier mask too.
    if (node.op == "Mul" || (node.op == "Div" && side == 0)) {
      const Shape& shape = shape_of(graph, node.inputs[1 - side]);
      match.row_factor = {node.op, {node.inputs[1 - side], frame}};
      return shape.empty() || shape.back() == 1;
    }
    if (node.op == "Add") return add_mask(node.inputs[1 - side], 1);
    if (node.op == "Sub" && side == 0) return add_mask(node.inputs[1], -1);
    if (node.op != "Where" || side == 0) return false;
    const std::optional<double> fill = scalar_of(graph, unexpanded(graph, node.inputs[3 - side]));
    return fill && add_mask(node.inputs[0], static_cast<float>(*fill), side == 2);
  }

  bool add_mask(ValueId mask, float value, bool hides = false) {
    match.masks.insert(match.masks.begin(), {{mask, frame}, value * match.scale, hides});
    return match.masks.size() <= kernels::kMaxScoreMasks;
  }
};

/// The x of Where(IsNaN(x), 0, x), if nothing else reads it.
ValueId guarded_value(const Rewriter& graph, const Node& node) {
  if (node.op != "Where" || scalar_of(graph, unexpanded(graph, node.inputs[1])) != 0) return kNoValue;
  const ValueId x = node.inputs[2];
  const Node* test = sole_producer(graph, node.inputs[0], "IsNaN");
  const bool guards = test != nullptr && test->inputs[0] == x && graph.readers(x) == 2 &&
                      shape_of(graph, x) == shape_of(graph, node.outputs[0]);
  return guards ? x : kNoValue;
}

}  // namespace

std::optional<AttentionMatch> match_attention(const Rewriter& graph) {
  const Node& product = graph.node();
  if (!multiplies_matrices(graph, product)) return std::nullopt;
  ScoreWalk walk{graph, {}, leading_axes(shape_of(graph, product.outputs[0]))};
  walk.match.v = {product.inputs[1], walk.frame};

  const Node* node = sole_producer(graph, product.inputs[0]);
  while (node != nullptr && node->op != "Softmax") {
    if (const ValueId guarded = guarded_value(graph, *node); guarded != kNoValue) {
      walk.match.zeroes_nan_rows = true;
      node = graph.producer(guarded);
    } else if (regroups_frame(graph, *node, walk.frame)) {
      walk.frame = leading_axes(shape_of(graph, node->inputs[0]));
      node = sole_producer(graph, node->inputs[0]);
    } else {
      return std::nullopt;
    }
  }
  if (node == nullptr) return std::nullopt;
  walk.match.scores = shape_of(graph, node->inputs[0]);
  const int64_t axis = node->attributes.get_int("axis", -1);
  if (axis != -1 && axis != std::ssize(walk.match.scores) - 1) return std::nullopt;
  return walk.from(node->inputs[0]);
}

Shape leading_axes(const Shape& shape) {
  return {shape.begin(), shape.end() - std::min<int64_t>(std::ssize(shape), 2)};
}

bool regroups(const Rewriter& graph, const Node& node) {
  if (!is_reshape(node)) return false;
  const Shape& from = shape_of(graph, node.inputs[0]);
  const Shape& to = shape_of(graph, node.outputs[0]);
  return from.size() >= 2 && to.size() >= 2 && std::equal(from.end() - 2, from.end(), to.end() - 2);
}

ValueId unexpanded(const Rewriter& graph, ValueId value) {
  const Node* expand = made_by(graph, value, "Expand");
  return expand == nullptr ? value : expand->inputs[0];
}

}  // namespace lamina::compile::fusion
