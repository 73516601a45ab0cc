#pragma once

#include "ops/inference.h"

namespace lamina::ops::layout {

/// The shape that Reshape's `target` means for this input, with each 0 and -1 worked out, also where an
/// entry only might be one. States the rules that make the reshape valid.
Shape resolve_target(Inference& node, const Shape& input, Shape target, bool allow_zero);

}  // namespace lamina::ops::layout
