#include "compile/fusion/match.h"
#include "compile/fusion/patterns.h"

namespace lamina::compile::fusion {
namespace {

bool merge_reshapes(Rewriter& graph) {
  const Shape& shape = shape_of(graph, graph.node().outputs[0]);
  const ValueId input = graph.input(0);
  if (shape_of(graph, input) == shape) return replace_with(graph, input);
  const Node* first = graph.producer(input);
  if (first == nullptr || !is_reshape(*first)) return false;
  // The first may need a copy, which its other readers would then no longer share.
  if (graph.readers(input) > 1 && shape_of(graph, first->inputs[0]) != shape) return false;
  return replace_with(graph, reshaped(graph, first->inputs[0], shape));
}

bool merge_transposes(Rewriter& graph) {
  std::vector<int64_t> axes = permutation_of(graph, graph.node());
  ValueId source = graph.input(0);
  if (const Node* first = made_by(graph, source, "Transpose")) {
    const std::vector<int64_t> earlier = permutation_of(graph, *first);
    for (int64_t& axis : axes) axis = earlier[axis];
    source = first->inputs[0];
  }
  if (std::is_sorted(axes.begin(), axes.end())) return replace_with(graph, source);
  return source != graph.input(0) && replace_with(graph, graph.add("Transpose", {source}, {{"perm", axes}}));
}

}  // namespace

bool merge_views(Rewriter& graph) {
  if (is_reshape(graph.node())) return merge_reshapes(graph);
  return graph.node().op == "Transpose" && merge_transposes(graph);
}

}  // namespace lamina::compile::fusion
