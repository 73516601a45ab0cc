#include "compile/fusion/polynomial.h"

#include "compile/fusion/match.h"

namespace lamina::compile::fusion {
namespace {

using Terms = std::vector<Polynomial::Term>;

// No pattern needs more, and these bound the work at each node.
constexpr int kMaxDepth = 6;
constexpr size_t kMaxTerms = 4;

Terms expand(const Rewriter& graph, const Node& node, int depth);

Terms variable(ValueId value) { return {{1, ValueIds(1, value)}}; }

Terms expand(const Rewriter& graph, ValueId value, int depth) {
  if (const std::optional<double> number = scalar_of(graph, value)) return {{*number, {}}};
  const Node* node = depth < kMaxDepth ? sole_producer(graph, value) : nullptr;
  return node != nullptr ? expand(graph, *node, depth + 1) : variable(value);
}

Terms times(const Terms& left, const Terms& right) {
  Terms product;
  for (const Polynomial::Term& a : left) {
    for (const Polynomial::Term& b : right) {
      ValueIds factors = a.factors;
      factors.insert(factors.end(), b.factors.begin(), b.factors.end());
      std::sort(factors.begin(), factors.end());
      product.push_back({a.coefficient * b.coefficient, std::move(factors)});
    }
  }
  return product;
}

/// Empty for other operators.
Terms apply(const Rewriter& graph, const Node& node, int depth) {
  const auto input = [&](size_t index) { return expand(graph, node.inputs[index], depth); };
  const auto scaled = [&](size_t index, double factor) { return times(input(index), {{factor, {}}}); };
  if (node.op == "Neg") return scaled(0, -1);
  if (node.op == "Mul") return times(input(0), input(1));
  if (node.op == "Add" || node.op == "Sub") {
    Terms sum = input(0);
    for (Polynomial::Term& term : scaled(1, node.op == "Add" ? 1 : -1)) sum.push_back(std::move(term));
    return sum;
  }
  if (node.op != "Div" && node.op != "Pow") return {};
  const std::optional<double> number = scalar_of(graph, graph.operand(node, 1));
  if (!number) return {};
  if (node.op == "Div") return scaled(0, 1 / *number);
  if (*number != 2 && *number != 3) return {};
  const Terms base = variable(node.inputs[0]);
  return number == 2 ? times(base, base) : times(times(base, base), base);
}

Terms expand(const Rewriter& graph, const Node& node, int depth) {
  Terms terms = is_float32(graph, node.outputs[0]) ? apply(graph, node, depth) : Terms();
  return terms.empty() || terms.size() > kMaxTerms ? variable(node.outputs[0]) : terms;
}

}  // namespace

Polynomial Polynomial::of(const Rewriter& graph, ValueId value) { return {expand(graph, value, 0)}; }

Polynomial Polynomial::of(const Rewriter& graph, const Node& node) { return {expand(graph, node, 0)}; }

bool Polynomial::is(std::initializer_list<Term> expected) const {
  return terms.size() == expected.size() &&
         std::all_of(expected.begin(), expected.end(), [&](const Term& term) {
           return term.coefficient != 0 && is_near(coefficient(term.factors), term.coefficient);
         });
}

double Polynomial::coefficient(ValueIds factors) const {
  std::sort(factors.begin(), factors.end());
  for (const Term& term : terms) {
    if (term.factors == factors) return term.coefficient;
  }
  return 0;
}

}  // namespace lamina::compile::fusion
