#pragma once

#include <span>
#include <string>
#include <vector>

#include "formats/onnx/messages.h"

namespace lamina::formats::onnx {

/// "Conv 'stem'": by the node's name, or else by its first output's.
std::string label_of(const NodeMessage& node);

/// The nodes, each after those whose outputs it uses. An order that is already so is kept. Throws
/// ModelError for a cycle.
std::vector<const NodeMessage*> runnable_order(std::span<const NodeMessage> nodes);

}  // namespace lamina::formats::onnx
