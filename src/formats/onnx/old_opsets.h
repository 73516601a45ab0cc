#pragma once

#include <span>

#include "graph/graph.h"

namespace lamina::formats::onnx {

/// The newest version of the standard's operators whose meaning Lamina knows.
inline constexpr int64_t kNewestOpset = 27;

/// Appends nodes that mean, in the newest opset, what the standard operator `node` means in `opset`.
///
/// A form that has no such equal, or has an unknown attribute, gets an operator name that nothing implements,
/// such as "Tile-5", so that it is reported together with the other unsupported operators.
///
/// One attribute is Lamina's own: `flatten` = 1 on Softmax, LogSoftmax and Hardmax means that `axis` and
/// all the axes after it count as one.
void append_in_newest_form(Graph& graph, Node node, int64_t opset);

/// A 1-D float32 tensor.
Tensor float_list(std::span<const float> values);

}  // namespace lamina::formats::onnx
