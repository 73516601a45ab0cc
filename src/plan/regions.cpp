#include "plan/regions.h"

namespace lamina::plan {
namespace {

using ops::AxisUse;
using ops::Edge;

/// The indices inside [0, size) that the indices of `range` stand for.
Interval fold_edges(Interval range, int64_t size, Edge edge) {
  if (range.begin >= 0 && range.end <= size) return range;
  if (edge == Edge::nothing || size == 0) return intersect(range, {0, size});
  const int64_t last = range.end - 1;
  if (edge == Edge::nearest) {
    return {std::clamp<int64_t>(range.begin, 0, size - 1), std::clamp<int64_t>(last, 0, size - 1) + 1};
  }
  if (edge == Edge::wrap) {
    if (floor_div(range.begin, size) != floor_div(last, size)) return {0, size};
    return {floor_mod(range.begin, size), floor_mod(last, size) + 1};
  }
  if (size == 1) return {0, 1};
  // Reflection zigzags, so its extremes lie at the ends of the range or at a turn inside it.
  const int64_t period = 2 * (size - 1);
  const auto reflect = [&](int64_t index) {
    return std::min(floor_mod(index, period), floor_mod(-index, period));
  };
  const auto passes = [&](int64_t turn) {
    return range.begin + floor_mod(turn - range.begin, period) <= last;
  };
  return {passes(0) ? 0 : std::min(reflect(range.begin), reflect(last)),
          passes(size - 1) ? size : std::max(reflect(range.begin), reflect(last)) + 1};
}

Interval window_range(const AxisUse& use, Interval range, int64_t size) {
  const int64_t from = range.begin * use.stride;
  const int64_t to = (range.end - 1) * use.stride;
  int64_t first = std::min(from, to) + use.first;
  int64_t last = std::max(from, to) + use.last;
  if (use.divisor != 1) {
    first = floor_div(first, use.divisor);
    last = floor_div(last, use.divisor);
  }
  if (last < first) return {};
  return fold_edges({first * use.block, (last + 1) * use.block}, size, use.edge);
}

/// A run of axes is flattened and split again. The bounding box of the flat range pins the leading axes on
/// which its ends agree, spans the next, and takes the rest whole.
void reshape_ranges(const AxisUse& use, DimSpan output_shape, BoxSpan box, DimSpan shape,
                    std::span<Interval> needed) {
  int64_t first = 0;
  int64_t last = 0;
  int64_t inner = 1;
  for (int axis = use.axis; axis < use.axis_end; ++axis) {
    first = first * output_shape[axis] + box[axis].begin;
    last = last * output_shape[axis] + box[axis].end - 1;
    inner *= output_shape[axis];
  }
  bool pinned = true;
  for (int axis = use.input_begin; axis < use.input_end; ++axis) {
    inner /= shape[axis];
    needed[axis] = pinned ? Interval{first / inner, last / inner + 1} : Interval{0, shape[axis]};
    pinned = pinned && needed[axis].size() == 1;
    first %= inner;
    last %= inner;
  }
}

}  // namespace

bool input_region(const Task& task, size_t input, BoxSpan box, std::span<Interval> needed) {
  const DimSpan shape = task.operands.inputs[input].shape;
  const std::span<const AxisUse> uses = task.map.input(input);
  for (size_t axis = 0; axis < uses.size(); ++axis) {
    const AxisUse& use = uses[axis];
    switch (use.kind) {
      case AxisUse::Kind::whole:
      case AxisUse::Kind::reduce: needed[axis] = {0, shape[axis]}; break;
      case AxisUse::Kind::fixed: needed[axis] = {use.first, use.last + 1}; break;
      case AxisUse::Kind::same: needed[axis] = box[use.axis]; break;
      case AxisUse::Kind::window: needed[axis] = window_range(use, box[use.axis], shape[axis]); break;
      case AxisUse::Kind::custom:
        needed[axis] = task.op->custom_range(task.operands, input, static_cast<int>(axis), box[use.axis]);
        break;
      case AxisUse::Kind::reshape:
        if (static_cast<int>(axis) == use.input_begin)
          reshape_ranges(use, task.operands.outputs[0].shape, box, shape, needed);
        break;
    }
    if (needed[axis].empty()) return false;
  }
  return true;
}

Boxes::Boxes(const Flow& flow) : present_(flow.tensors.size()) {
  starts_.reserve(flow.tensors.size() + 1);
  starts_.push_back(0);
  for (const FlowTensor& tensor : flow.tensors) starts_.push_back(starts_.back() + tensor.shape.size());
  intervals_.resize(starts_.back() + 1);
}

void Boxes::set(TensorId id, BoxSpan box) {
  std::copy(box.begin(), box.end(), (*this)[id].begin());
  present_[id] = 1;
}

void Boxes::include(TensorId id, BoxSpan box) {
  if (!has(id)) return set(id, box);
  const std::span<Interval> own = (*this)[id];
  for (size_t axis = 0; axis < box.size(); ++axis) {
    own[axis] = {std::min(own[axis].begin, box[axis].begin), std::max(own[axis].end, box[axis].end)};
  }
}

bool settle_outputs(const Task& task, Boxes& boxes) {
  const TensorId first = task.outputs[0];
  const DimSpan shape = task.operands.outputs[0].shape;
  for (size_t index = 1; index < task.outputs.size(); ++index) {
    const TensorId other = task.outputs[index];
    if (other == kNone || !boxes.has(other)) continue;
    Box box = whole_box(shape);
    const std::span<const AxisUse> uses = task.map.output(index);
    for (size_t axis = 0; axis < uses.size(); ++axis) {
      if (uses[axis].kind == AxisUse::Kind::same) box[uses[axis].axis] = boxes[other][axis];
    }
    boxes.include(first, box);
  }
  if (!boxes.has(first)) return false;

  const std::span<Interval> box = boxes[first];
  for (size_t axis = 0; axis < box.size(); ++axis) {
    if (task.map.is_whole(static_cast<int>(axis))) box[axis] = {0, shape[axis]};
  }
  for (size_t index = 1; index < task.outputs.size(); ++index) {
    if (task.outputs[index] == kNone) continue;
    Box written = whole_box(task.operands.outputs[index].shape);
    const std::span<const AxisUse> uses = task.map.output(index);
    for (size_t axis = 0; axis < uses.size(); ++axis) {
      if (uses[axis].kind == AxisUse::Kind::same) written[axis] = box[uses[axis].axis];
    }
    boxes.set(task.outputs[index], written);
  }
  return true;
}

void include_inputs(const Task& task, BoxSpan box, Boxes& boxes) {
  std::array<Interval, kMaxRank> storage;
  for (size_t index = 0; index < task.inputs.size(); ++index) {
    if (task.inputs[index] == kNone) continue;
    const std::span<Interval> needed(storage.data(), task.operands.inputs[index].shape.size());
    if (input_region(task, index, box, needed)) boxes.include(task.inputs[index], needed);
  }
}

Boxes needed_regions(const Flow& flow) {
  Boxes boxes(flow);
  for (const Flow::Output& output : flow.outputs) {
    if (output.tensor != kNone && !is_empty(output.box)) boxes.include(output.tensor, output.box);
  }
  for (auto task = flow.tasks.rbegin(); task != flow.tasks.rend(); ++task) {
    if (settle_outputs(*task, boxes)) include_inputs(*task, boxes[task->outputs[0]], boxes);
  }
  return boxes;
}

}  // namespace lamina::plan
