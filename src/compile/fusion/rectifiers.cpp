// PRelu and LeakyRelu, spelt as relu(x) plus a multiple of the negative part of x.

#include "base/tensor.h"
#include "compile/fusion/match.h"
#include "compile/fusion/patterns.h"
#include "compile/fusion/polynomial.h"

namespace lamina::compile::fusion {
namespace {

/// A function of x that is linear on each side of 0.
struct Hinge {
  ValueId x;
  double below;
  double above;
};

Hinge hinge_of(const Rewriter& graph, ValueId value) {
  const Node* node = sole_producer(graph, value);
  if (node == nullptr) return {value, 1, 1};
  if (node->op == "Abs") return {node->inputs[0], -1, 1};
  if (node->op == "Relu") {
    const Node* negation = sole_producer(graph, node->inputs[0], "Neg");
    return negation != nullptr ? Hinge{negation->inputs[0], -1, 0} : Hinge{node->inputs[0], 0, 1};
  }
  const bool compares = (node->op == "Max" || node->op == "Min") && node->inputs.size() == 2;
  for (size_t side = 0; compares && side < 2; ++side) {
    if (scalar_of(graph, node->inputs[1 - side]) == 0)
      return node->op == "Max" ? Hinge{node->inputs[side], 0, 1} : Hinge{node->inputs[side], 1, 0};
  }
  return {value, 1, 1};
}

/// `slopes * rest`, where `slopes` may be absent.
struct Leak {
  Hinge rest;
  ValueId slopes = kNoValue;
};

std::optional<Leak> as_leak(const Rewriter& graph, const Polynomial& sum) {
  std::optional<Leak> leak;
  for (const Polynomial::Term& term : sum.terms) {
    ValueIds factors = term.factors;
    if (factors.empty() || factors.size() > 2) return std::nullopt;
    if (graph.type(factors[0]).constant) std::swap(factors.front(), factors.back());
    const ValueId slopes = factors.size() == 2 ? factors[1] : kNoValue;
    const Hinge hinge = hinge_of(graph, factors[0]);
    if (!leak) leak = Leak{{hinge.x, 0, 0}, slopes};
    if (hinge.x != leak->rest.x || slopes != leak->slopes ||
        (slopes != kNoValue && !graph.type(slopes).constant))
      return std::nullopt;
    leak->rest.below += term.coefficient * hinge.below;
    leak->rest.above += term.coefficient * hinge.above;
  }
  return leak && leak->rest.above == 0 ? leak : std::nullopt;
}

}  // namespace

bool fuse_rectifier(Rewriter& graph) {
  const Node& node = graph.node();
  if ((node.op != "Add" && node.op != "Sub") || !is_float32(graph, node.outputs[0])) return false;
  for (size_t side = 0; side < (node.op == "Add" ? 2 : 1); ++side) {
    const Hinge positive = hinge_of(graph, node.inputs[side]);
    if (positive.below != 0 || shape_of(graph, positive.x) != shape_of(graph, node.outputs[0])) continue;
    const std::optional<Leak> leak = as_leak(graph, Polynomial::of(graph, node.inputs[1 - side]));
    if (!leak || leak->rest.x != positive.x) continue;
    const auto factor = static_cast<float>(node.op == "Add" ? leak->rest.below : -leak->rest.below);
    if (leak->slopes == kNoValue)
      return replace_with(graph, graph.add("LeakyRelu", {positive.x}, {{"alpha", factor}}));
    const ValueId slopes = graph.add("Mul", {leak->slopes, graph.constant(scalar(DType::float32, factor))});
    return replace_with(graph, graph.add("PRelu", {positive.x, slopes}));
  }
  return false;
}

}  // namespace lamina::compile::fusion
