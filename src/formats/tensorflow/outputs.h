#pragma once

#include "formats/tensorflow/messages.h"

namespace lamina::formats::tensorflow {

/// In a function, "node:name:i" is the node's output number `first_output(name) + i`. For an operator that is
/// not known, every name gives 0.
int first_output(const GraphDef& source, const NodeDef& node, std::string_view name);

}  // namespace lamina::formats::tensorflow
