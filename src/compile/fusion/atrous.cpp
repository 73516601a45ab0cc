// TensorFlow spells a dilated convolution as SpaceToBatchND, a plain convolution and BatchToSpaceND.

#include "base/tensor.h"
#include "compile/fusion/fuse.h"
#include "compile/fusion/match.h"

namespace lamina::compile::fusion {
namespace {

bool is_batch_to_space(const Node& node) {
  return node.op == "tf.BatchToSpaceND" || node.op == "tf.BatchToSpace";
}

/// Empty unless it is a constant. The older operators have square blocks, and no input for them.
std::vector<int64_t> block_of(const Rewriter& graph, const Node& node) {
  if (node.inputs.size() == 2) return std::vector<int64_t>(2, node.attributes.get_int("block_size"));
  const Tensor& block = graph.type(node.inputs[1]).constant;
  return block ? to_ints(block) : std::vector<int64_t>();
}

/// What is left of each pad after its crop. The two may be formulas, as long as their difference is not.
std::optional<std::vector<int64_t>> net_pads(const Rewriter& graph, ValueId paddings, ValueId crops) {
  const std::optional<Elements> added = elements_of(graph.type(paddings));
  const std::optional<Elements> removed = elements_of(graph.type(crops));
  if (!added || !removed || added->size() != removed->size()) return std::nullopt;
  std::vector<int64_t> pads;
  for (size_t index = 0; index < added->size(); ++index) {
    const Expr pad = (*added)[index].numerator - (*removed)[index].numerator;
    if (!pad.is_constant() || pad.value() < 0 || pad.value() > INT32_MAX) return std::nullopt;
    pads.push_back(pad.value());
  }
  return pads;
}

bool is_plain_convolution(const Node& node) {
  const auto is_ones = [&](std::string_view name) {
    const std::vector<int64_t> list = node.attributes.get_ints(name);
    return std::count(list.begin(), list.end(), 1) == std::ssize(list);
  };
  return (node.op == "tf.Conv2D" || node.op == "tf.DepthwiseConv2dNative" || node.op == "tf.Conv3D") &&
         node.attributes.get_string("padding", "") == "VALID" &&
         node.attributes.get_string("data_format", "C").ends_with('C') && is_ones("strides") &&
         is_ones("dilations");
}

Shape with_unit_height(Shape shape) {
  shape.insert(shape.begin() + 1, 1);
  return shape;
}

bool fuse_atrous(Rewriter& graph) {
  const Node& back = graph.node();
  if (!is_batch_to_space(back)) return false;
  // A convolution over one axis gets a height of 1.
  const Node* squeeze = sole_producer(graph, back.inputs[0], "tf.Squeeze");
  const Node* conv = sole_producer(graph, (squeeze != nullptr ? *squeeze : back).inputs[0]);
  if (conv == nullptr || !is_plain_convolution(*conv)) return false;
  const Node* expand = squeeze != nullptr ? made_by(graph, conv->inputs[0], "tf.ExpandDims") : nullptr;
  const Node* forth = graph.producer((expand != nullptr ? *expand : *conv).inputs[0]);
  if (forth == nullptr || !forth->op.starts_with("tf.SpaceToBatch")) return false;
  if (squeeze != nullptr &&
      (shape_of(graph, conv->inputs[0]) != with_unit_height(shape_of(graph, forth->outputs[0])) ||
       shape_of(graph, conv->outputs[0]) != with_unit_height(shape_of(graph, back.inputs[0])))) {
    return false;
  }

  ValueId image = forth->inputs[0];
  std::vector<int64_t> dilations = block_of(graph, back);
  std::optional<std::vector<int64_t>> pads = net_pads(graph, forth->inputs.back(), back.inputs.back());
  if (!pads || dilations.size() + 2 != shape_of(graph, image).size() ||
      dilations != block_of(graph, *forth) ||
      *std::max_element(dilations.begin(), dilations.end()) > INT32_MAX) {
    return false;
  }
  const bool is_line = squeeze != nullptr;
  const size_t leading = is_line ? 2 : 1;
  dilations.insert(dilations.begin(), leading, 1);
  dilations.push_back(1);
  pads->insert(pads->begin(), 2 * leading, 0);
  pads->resize(2 * dilations.size());

  Node dilated = *conv;
  dilated.attributes.set("padding", "EXPLICIT");
  dilated.attributes.set("explicit_paddings", *std::move(pads));
  dilated.attributes.set("dilations", std::move(dilations));
  graph.set_label(dilated.label);
  if (is_line) image = reshaped(graph, image, with_unit_height(shape_of(graph, image)));
  const ValueId result = graph.add(dilated.op, {image, dilated.inputs[1]}, dilated.attributes);
  Shape shape = shape_of(graph, result);
  if (is_line) shape.erase(shape.begin() + 1);
  return replace_with(graph, reshaped(graph, result, shape));
}

}  // namespace

void fuse_atrous_convolutions(Rewriter& rewriter) {
  const std::vector<Node>& nodes = rewriter.draft().graph.nodes;
  if (std::any_of(nodes.begin(), nodes.end(), is_batch_to_space)) rewriter.rewrite(&fuse_atrous);
}

}  // namespace lamina::compile::fusion
