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
  for (auto axis = use.axis; axis < use.axis_end; ++axis) {
    first = first * output_shape[axis] + box[axis].begin;
    last = last * output_shape[axis] + box[axis].end - 1;
    inner *= output_shape[axis];
  }
  bool pinned = true;
  for (auto axis = use.input_begin; axis < use.input_end; ++axis) {
    inner /= shape[axis];
    needed[axis] = pinned ? Interval{first / inner, last / inner + 1} : Interval{0, shape[axis]};
    pinned = pinned && needed[axis].size() == 1;
    first %= inner;
    last %= inner;
  }
}

/// The axis of an input whose range moves with that of output axis `axis`.
int moving_axis(std::span<const AxisUse> uses, int axis, BoxSpan box, BoxSpan needed) {
  const auto first_long = [](BoxSpan ranges, int begin, int end) {
    while (begin < end && ranges[begin].size() == 1) ++begin;
    return begin < end ? begin : kNone;
  };
  for (size_t index = 0; axis != kNone && index < uses.size(); ++index) {
    const AxisUse& use = uses[index];
    if (use.kind != AxisUse::Kind::reshape) {
      if (use.axis == axis) return static_cast<int>(index);
    } else if (first_long(box, use.axis, use.axis_end) == axis) {
      return first_long(needed, use.input_begin, use.input_end);
    }
  }
  return kNone;
}

}  // namespace

bool input_region(const Task& task, size_t input, BoxSpan box, std::span<Interval> needed) {
  const DimSpan shape = task.operands.inputs[input].shape;
  const std::span<const AxisUse> uses = task.map->input(input);
  for (size_t axis = 0; axis < uses.size(); ++axis) {
    const AxisUse& use = uses[axis];
    // Most are, and a test is easier to predict than the jump below.
    if (use.kind == AxisUse::Kind::same) {
      needed[axis] = box[use.axis];
      if (needed[axis].empty()) return false;
      continue;
    }
    switch (use.kind) {
      case AxisUse::Kind::whole:
      case AxisUse::Kind::reduce: needed[axis] = {0, shape[axis]}; break;
      case AxisUse::Kind::fixed: needed[axis] = {use.first, use.last + 1}; break;
      case AxisUse::Kind::same: break;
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

bool root_region(const Flow& flow, const Task& task, size_t input, BoxSpan box, LocalBox& needed, int* axis) {
  needed.resize(task.operands.inputs[input].shape.size());
  if (!input_region(task, input, box, needed)) return false;
  if (axis != nullptr) *axis = moving_axis(task.map->input(input), *axis, box, needed);
  const TensorId id = task.inputs[input];
  return flow.tensors[id].place != Place::view || through_views(flow, id, needed, axis);
}

bool through_views(const Flow& flow, TensorId id, LocalBox& box, int* axis) {
  const FlowTensor& tensor = flow.tensors[id];
  return tensor.place != Place::view ||
         root_region(flow, flow.tasks[tensor.producer], 0, LocalBox(box), box, axis);
}

Boxes::Boxes(const Flow& flow) : starts_(flow.tensors.size() + 1), present_(flow.tensors.size()) {
  for (size_t id = 0; id < flow.tensors.size(); ++id)
    starts_[id + 1] = starts_[id] + static_cast<std::uint32_t>(flow.tensors[id].shape.size());
  intervals_.resize(starts_.back() + 1);
}

void Boxes::set(TensorId id, BoxSpan box) {
  copy_box(box, (*this)[id].data());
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
    const std::span<const AxisUse> uses = task.map->output(index);
    for (size_t axis = 0; axis < uses.size(); ++axis) {
      if (uses[axis].kind == AxisUse::Kind::same) box[uses[axis].axis] = boxes[other][axis];
    }
    boxes.include(first, box);
  }
  if (!boxes.has(first)) return false;

  const std::span<Interval> box = boxes[first];
  for (size_t axis = 0; axis < box.size(); ++axis) {
    if (task.map->is_whole(static_cast<int>(axis))) box[axis] = {0, shape[axis]};
  }
  for (size_t index = 1; index < task.outputs.size(); ++index) {
    if (task.outputs[index] == kNone) continue;
    Box written = whole_box(task.operands.outputs[index].shape);
    const std::span<const AxisUse> uses = task.map->output(index);
    for (size_t axis = 0; axis < uses.size(); ++axis) {
      if (uses[axis].kind == AxisUse::Kind::same) written[axis] = box[uses[axis].axis];
    }
    boxes.set(task.outputs[index], written);
  }
  return true;
}

void include_inputs(const Flow& flow, const Task& task, BoxSpan box, Boxes& boxes) {
  LocalBox needed;
  for (size_t index = 0; index < task.inputs.size(); ++index) {
    if (task.inputs[index] == kNone) continue;
    const TensorId root = flow.tensors[task.inputs[index]].root;
    if (flow.tensors[root].place != Place::constant && root_region(flow, task, index, box, needed))
      boxes.include(root, needed);
  }
}

Boxes needed_regions(const Flow& flow) {
  Boxes boxes(flow);
  for (const Flow::Output& output : flow.outputs) {
    if (output.tensor != kNone && !is_empty(output.box)) boxes.include(output.tensor, output.box);
  }
  for (auto task = flow.tasks.rbegin(); task != flow.tasks.rend(); ++task) {
    if (task->kernel != nullptr && settle_outputs(*task, boxes))
      include_inputs(flow, *task, boxes[task->outputs[0]], boxes);
  }
  return boxes;
}

}  // namespace lamina::plan
