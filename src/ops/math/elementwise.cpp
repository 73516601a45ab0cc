#include "ops/math/elementwise.h"

#include "kernels/math/map_elements.h"
#include "ops/inference.h"

namespace lamina::ops {

void Elementwise::define(Inference& node, DType dtype, const kernels::RowKernel& kernel,
                         size_t operand_count) {
  kernel_ = kernel;
  operand_count_ = operand_count;
  node.output(0).dtype = dtype;  // It is known even if a rank is not.
  Shape shape = node.shape(0);
  for (size_t index = 1; index < operand_count; ++index) shape = node.broadcast(shape, node.shape(index));
  node.set_output(0, dtype, std::move(shape));
}

void Elementwise::map_axes(const Operands& operands, AxisMap& map) const {
  for (size_t index = 0; index < operands.inputs.size(); ++index) map.broadcast(operands, index);
}

Layout Elementwise::layout(const Operands& /*operands*/) const {
  // A later pass would read an input that an earlier one has overwritten.
  return {.follows_input = true, .in_place = row_kernel() != nullptr ? (1u << operand_count_) - 1 : 0};
}

Work Elementwise::work(const Operands& /*operands*/, BoxSpan box) const {
  const auto count = static_cast<double>(volume(box));
  const auto passes = static_cast<double>(std::max<size_t>(operand_count_, 2) - 1);
  return {.flops = count * passes, .cycles = count * passes * kernel_.cycles};
}

void Elementwise::run(const Call& call) const {
  kernels::map_elements(kernel_, call.inputs.first(operand_count_), call.outputs[0], call.box);
}

}  // namespace lamina::ops
