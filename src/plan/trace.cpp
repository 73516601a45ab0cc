#include "plan/trace.h"

#include "ops/control/internal.h"
#include "plan/regions.h"

namespace lamina::plan {
namespace {

double distinct_elements(const View& view, BoxSpan box) {
  double count = 1;
  for (size_t axis = 0; axis < box.size(); ++axis)
    count *= view.strides[axis] != 0 ? static_cast<double>(box[axis].size()) : 1;
  return count;
}

}  // namespace

Trace::Step& Trace::add(const Launch& launch, const ops::Operands& operands) {
  const View& output = operands.outputs[0];
  const size_t rank = output.shape.size();
  Box box(launch.pieces.first(rank));
  for (size_t axis = 0; axis < rank; ++axis) box[axis].end = launch.pieces.last(rank)[axis].end;

  const bool is_copy = launch.kernel == &ops::copy_operator();
  Step& step = steps.emplace_back(Step{is_copy ? "lamina.Copy" : launch.node->op_name, launch.node->label});
  step.pieces.resize(static_cast<size_t>(launch.piece_count));
  step.flops = launch.part != nullptr ? static_cast<double>(volume(launch.part->box))
                                      : launch.kernel->work(operands, box).flops;
  const double written = distinct_elements(output, box);
  step.bytes = written * static_cast<double>(size_of(output.dtype)) +
               static_cast<double>(is_copy ? 0 : launch.node->packed_bytes);

  ops::AxisMap map(operands);
  launch.kernel->map_axes(operands, map);
  const Task task{.op = launch.kernel, .kernel = launch.kernel, .operands = operands, .map = &map};
  for (size_t index = 0; index < operands.inputs.size(); ++index) {
    const View& input = operands.inputs[index];
    Box needed(input.shape.size());
    if (!input || !input_region(task, index, box, needed)) continue;
    // A lookup declares its whole table, but reads no more than it uses.
    const double read = std::min(distinct_elements(input, needed), std::max(written, step.flops));
    step.bytes += read * static_cast<double>(size_of(input.dtype));
  }
  return step;
}

}  // namespace lamina::plan
