#pragma once

#include "plan/flow.h"

namespace lamina::plan {

/// What becomes of one axis of an output on the way back to the inputs.
struct AxisTrace {
  /// The input ports and their axes that move with it.
  std::vector<std::pair<int, int>> sources;
  /// A task that needs one of those axes whole, or at which the axis ends. Null if there is none.
  const Task* obstacle = nullptr;
};

/// The flow must want just one output, and only a part of this axis of it.
AxisTrace trace_axis(const Flow& flow, size_t output, int axis);

}  // namespace lamina::plan
