// Activations that exporters spell out as x times a gate, which is a function of x.

#include <cmath>
#include <numbers>

#include "compile/fusion/match.h"
#include "compile/fusion/patterns.h"
#include "compile/fusion/polynomial.h"

namespace lamina::compile::fusion {
namespace {

using Kind = kernels::Activation::Kind;

struct Gated {
  std::string op;
  Attributes attributes;
};

/// Whether `factor * gate` is x/6 + 1/2, clipped to [0, 1], where the gate's input is `argument`.
bool is_hard_gate(const kernels::Activation& gate, double factor, const Polynomial& argument, ValueId x) {
  if (gate.kind == Kind::hard_sigmoid) {
    return is_near(factor, 1) && is_near(gate.alpha, 1.0 / 6) && is_near(gate.beta, 0.5) &&
           argument.is({{1, {x}}});
  }
  return gate.kind == Kind::clip && gate.alpha == 0 && factor > 0 && is_near(factor * gate.beta, 1) &&
         argument.is({{1 / (6 * factor), {x}}, {0.5 / factor, {}}});
}

/// `whole` has a term `x * gate`.
std::optional<Gated> recognize(const Rewriter& graph, const Polynomial& whole, ValueId x, ValueId gate) {
  const Node* node = sole_producer(graph, gate);
  if (node == nullptr) return std::nullopt;
  const kernels::Activation activation = activation_of(graph, *node);
  if (!activation && node->op != "Erf" && node->op != "lamina.Erfc") return std::nullopt;
  const Polynomial argument = Polynomial::of(graph, node->inputs[0]);

  if (whole.is({{0.5, {x}}, {0.5, {x, gate}}})) {
    if (node->op == "Erf" && argument.is({{1 / std::numbers::sqrt2, {x}}})) return Gated{"Gelu"};
    const double slope = std::sqrt(2 / std::numbers::pi);
    if (activation.kind == Kind::tanh && argument.is({{slope, {x}}, {slope * 0.044715, {x, x, x}}}))
      return Gated{"Gelu", {{"approximate", "tanh"}}};
  }
  if (node->op == "lamina.Erfc" && whole.is({{0.5, {x, gate}}}) &&
      argument.is({{-1 / std::numbers::sqrt2, {x}}}))
    return Gated{"Gelu"};
  if (whole.terms.size() != 1) return std::nullopt;
  const double factor = whole.terms[0].coefficient;
  if (is_hard_gate(activation, factor, argument, x)) return Gated{"HardSwish"};
  if (factor != 1) return std::nullopt;

  const auto slope = static_cast<float>(argument.coefficient({x}));
  if (activation.kind == Kind::sigmoid && slope > 0 && argument.is({{slope, {x}}}))
    return Gated{"Swish", {{"alpha", slope}}};
  const Node* softplus = sole_producer(graph, node->inputs[0], "Softplus");
  if (activation.kind == Kind::tanh && softplus != nullptr && softplus->inputs[0] == x) return Gated{"Mish"};
  return std::nullopt;
}

}  // namespace

bool fuse_gated_activation(Rewriter& graph) {
  const Node& node = graph.node();
  if (node.op != "Mul" && node.op != "Div" && node.op != "Add") return false;
  const Polynomial whole = Polynomial::of(graph, node);
  for (const Polynomial::Term& term : whole.terms) {
    for (size_t side = 0; term.factors.size() == 2 && side < 2; ++side) {
      const ValueId x = term.factors[side];
      if (shape_of(graph, x) != shape_of(graph, node.outputs[0])) continue;
      if (std::optional<Gated> gated = recognize(graph, whole, x, term.factors[1 - side]))
        return replace_with(graph, graph.add(std::move(gated->op), {x}, std::move(gated->attributes)));
    }
  }
  return false;
}

}  // namespace lamina::compile::fusion
