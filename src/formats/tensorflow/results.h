#pragma once

#include <string>

#include "formats/tensorflow/messages.h"

namespace lamina::formats::tensorflow {

/// A GraphDef does not list its outputs. These are the tensors that nothing reads, once all that only saves,
/// summarises, initialises, trains or checks is set aside. They are named without ":0".
std::vector<std::string> likely_results(const GraphDef& graph);

}  // namespace lamina::formats::tensorflow
