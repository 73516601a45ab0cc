#include "compile/fusion/match.h"
#include "compile/fusion/patterns.h"

namespace lamina::compile::fusion {
namespace {

/// A Slice's params are the first index and the step of each axis.
bool has_unit_steps(const std::vector<Expr>& params) {
  for (size_t index = 1; index < params.size(); index += 2) {
    if (params[index] != 1) return false;
  }
  return true;
}

/// The input that the node would give back, provided that the shape stays.
ValueId unchanged_input(const Rewriter& graph, const Node& node) {
  const std::string_view op = node.op;
  const auto has = [&](size_t index, double number) {
    return scalar_of(graph, graph.operand(node, index)) == number;
  };
  if (op == "Add" || op == "Mul") {
    const double neutral = op == "Add" ? 0 : 1;
    if (has(0, neutral)) return node.inputs[1];
    return has(1, neutral) ? node.inputs[0] : kNoValue;
  }
  const std::vector<Expr>& params = graph.facts(node).params;
  const bool keeps =
      op == "Expand" || op == "Tile" || (op == "Sub" && has(1, 0)) || (op == "Div" && has(1, 1)) ||
      (op == "Pow" && has(1, 1) && is_float32(graph, node.inputs[0])) ||
      ((op == "Concat" || op == "Sum") && node.inputs.size() == 1) ||
      (op == "Slice" && has_unit_steps(params)) ||
      (op == "Pad" && std::all_of(params.begin(), params.end(), [](Expr pad) { return pad == 0; }));
  return keeps ? node.inputs[0] : kNoValue;
}

}  // namespace

bool drop_no_op(Rewriter& graph) {
  const Node& node = graph.node();
  const ValueId input = unchanged_input(graph, node);
  return input != kNoValue && shape_of(graph, input) == shape_of(graph, node.outputs[0]) &&
         replace_with(graph, input);
}

}  // namespace lamina::compile::fusion
