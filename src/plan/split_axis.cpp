#include "plan/split_axis.h"

#include "plan/regions.h"

namespace lamina::plan {
namespace {

struct AxisState {
  bool moves = false;                ///< With the traced axis.
  const Task* made_whole = nullptr;  ///< By which reader, near or far.
};
using AxisStates = std::vector<AxisState>;

/// Hands the states of a task's output on to what stores one input. Returns whether an axis of that moves.
bool pass_back(const Flow& flow, const Task& task, size_t input, BoxSpan box, const AxisStates& from,
               AxisStates& to) {
  LocalBox needed;
  if (!root_region(flow, task, input, box, needed)) return false;
  bool moves = false;
  std::vector<bool> is_followed(to.size());
  for (size_t axis = 0; axis < from.size(); ++axis) {
    int source = static_cast<int>(axis);
    root_region(flow, task, input, box, needed, &source);
    if (source == kNone) continue;
    is_followed[source] = true;
    moves |= from[axis].moves;
    to[source].moves |= from[axis].moves;
    if (from[axis].made_whole != nullptr) to[source].made_whole = from[axis].made_whole;
  }
  const DimSpan shape = flow.tensors[flow.tensors[task.inputs[input]].root].shape;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (!is_followed[axis] && shape[axis] > 1 && needed[axis].size() == shape[axis])
      to[axis].made_whole = &task;
  }
  return moves;
}

/// The states of a task's first output, with those of its other outputs merged in.
AxisStates output_states(const Task& task, const std::vector<AxisStates>& states, bool& moves) {
  AxisStates result = states[task.outputs[0]];
  for (size_t index = 0; index < task.outputs.size(); ++index) {
    if (task.outputs[index] == kNone) continue;
    const AxisStates& own = states[task.outputs[index]];
    for (size_t axis = 0; axis < own.size(); ++axis) {
      moves |= own[axis].moves;
      if (index == 0) continue;
      const ops::AxisUse& use = task.map->output(index)[axis];
      if (use.kind != ops::AxisUse::Kind::same) continue;
      result[use.axis].moves |= own[axis].moves;
      if (own[axis].made_whole != nullptr) result[use.axis].made_whole = own[axis].made_whole;
    }
  }
  for (size_t axis = 0; axis < result.size(); ++axis) {
    if (task.map->is_whole(static_cast<int>(axis))) result[axis].made_whole = &task;
  }
  return result;
}

}  // namespace

AxisTrace trace_axis(const Flow& flow, size_t output, int axis) {
  AxisTrace trace;
  const TensorId start = flow.outputs[output].tensor;
  if (start == kNone) return trace;
  const Boxes boxes = needed_regions(flow);
  std::vector<AxisStates> states;
  states.reserve(flow.tensors.size());
  for (const FlowTensor& tensor : flow.tensors) states.emplace_back(tensor.shape.size());
  states[start][axis].moves = true;

  const Task* dead_end = nullptr;
  for (auto task = flow.tasks.rbegin(); task != flow.tasks.rend(); ++task) {
    if (task->kernel == nullptr || !boxes.has(task->outputs[0])) continue;
    bool output_moves = false;
    const AxisStates from = output_states(*task, states, output_moves);
    bool reads_data = false;
    bool input_moves = false;
    for (size_t input = 0; input < task->inputs.size(); ++input) {
      if (task->inputs[input] == kNone) continue;
      const TensorId root = flow.tensors[task->inputs[input]].root;
      if (flow.tensors[root].place == Place::constant) continue;
      reads_data = true;
      input_moves |= pass_back(flow, *task, input, boxes[task->outputs[0]], from, states[root]);
    }
    if (output_moves && reads_data && !input_moves && dead_end == nullptr) dead_end = &*task;
  }

  for (size_t port = 0; port < flow.inputs.size(); ++port) {
    const AxisStates& own = states[flow.inputs[port]];
    for (size_t index = 0; index < own.size(); ++index) {
      if (!own[index].moves) continue;
      trace.sources.emplace_back(port, index);
      if (trace.obstacle == nullptr) trace.obstacle = own[index].made_whole;
    }
  }
  if (trace.sources.empty()) trace.obstacle = dead_end;
  return trace;
}

}  // namespace lamina::plan
