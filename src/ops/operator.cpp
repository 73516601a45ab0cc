#include "ops/operator.h"

namespace lamina::ops {

void PlannedOperator::map_axes(const Operands& operands, AxisMap& map) const {
  for (int axis = 0; axis < operands.outputs[0].rank(); ++axis) map.keep_whole(axis);
}

Interval PlannedOperator::custom_range(const Operands& operands, size_t input, int axis,
                                       Interval /*range*/) const {
  return {0, operands.inputs[input].shape[axis]};
}

Work KernelOperator::work(const Operands& /*operands*/, BoxSpan box) const {
  return {.cycles = static_cast<double>(volume(box))};
}

}  // namespace lamina::ops
