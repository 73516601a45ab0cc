// Nodes before a product that it can do without.

#include "compile/fusion/match.h"
#include "compile/fusion/patterns.h"
#include "compile/fusion/product.h"

namespace lamina::compile::fusion {

bool fuse_padding(Rewriter& graph) {
  constexpr int64_t kMaxPad = 1 << 16;
  const Node& node = graph.node();
  if (node.op != "Conv") return false;
  const Node* transpose = sole_producer(graph, node.inputs[0], "Transpose");
  const Node* pad = sole_producer(graph, (transpose != nullptr ? *transpose : node).inputs[0], "Pad");
  if (pad == nullptr || pad->attributes.get_string("mode", "constant") != "constant" ||
      (pad->input(2) != kNoValue && scalar_of(graph, pad->input(2)) != 0) ||
      node.attributes.get_string("auto_pad", "").starts_with("SAME")) {
    return false;
  }
  // Before and after each axis in turn.
  const std::optional<Dims> added = static_dims(graph.facts(*pad).params);
  if (!added) return false;
  const size_t spatial = added->size() / 2 - 2;
  const std::vector<int64_t> order =
      transpose != nullptr ? permutation_of(graph, *transpose) : std::vector<int64_t>();
  std::vector<int64_t> pads = node.attributes.get_ints("pads");
  pads.resize(2 * spatial);
  for (size_t index = 0; index < added->size(); ++index) {
    const size_t axis = index / 2;
    const int64_t count = (*added)[order.empty() ? index : 2 * order[axis] + index % 2];
    if (count == 0) continue;
    if (axis < 2 || count < 0) return false;
    int64_t& total = pads[index % 2 * spatial + axis - 2];
    if (count > kMaxPad - total) return false;
    total += count;
  }
  Attributes attributes = node.attributes;
  attributes.erase("auto_pad");
  attributes.set("pads", std::move(pads));
  ValueIds inputs = node.inputs;
  inputs[0] = pad->inputs[0];
  if (!order.empty()) inputs[0] = graph.add("Transpose", {inputs[0]}, {{"perm", order}});
  return replace_with(graph, graph.add("Conv", std::move(inputs), std::move(attributes)));
}

bool unflatten_product(Rewriter& graph) {
  if (!is_reshape(graph.node())) return false;
  std::optional<Product> product = Product::of(graph, graph.input(0));
  if (!product || product->kind != Product::Kind::matrix || product->residual != kNoValue ||
      shape_of(graph, product->weights).size() != 2) {
    return false;
  }
  Shape rows = shape_of(graph, graph.node().outputs[0]);
  const Expr columns = product->shape.back();
  // Without columns, the two shapes need not have as many rows.
  if (rows.empty() || rows.back() != columns || !sym::proven(sym::less(0, columns))) return false;
  rows.back() = shape_of(graph, product->input).back();

  const Node* flatten = graph.producer(product->input);
  if (flatten == nullptr || !is_reshape(*flatten)) return false;
  // A reshape that others read may be a copy, which is best made once.
  if (graph.readers(product->input) > 1 && shape_of(graph, flatten->inputs[0]) != rows) return false;
  product->input = reshaped(graph, flatten->inputs[0], rows);
  return replace_with(graph, product->add_to(graph));
}

}  // namespace lamina::compile::fusion
