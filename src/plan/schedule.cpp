#include "plan/schedule.h"

namespace lamina::plan {
namespace {

using ops::AxisUse;

/// For a tensor that nothing in the group reads: an axis that looks like the driver's.
int similar_axis(BoxSpan box, int axis, int64_t length) {
  if (axis < std::ssize(box) && box[axis].size() == length) return axis;
  for (int other = 0; other < std::ssize(box); ++other) {
    if (box[other].size() == length) return other;
  }
  return axis < std::ssize(box) && box[axis].size() > 1 ? axis : kNone;
}

int64_t scale(int64_t value, int64_t numerator, int64_t denominator) {
  if (int64_t product = 0; !__builtin_mul_overflow(value, numerator, &product)) return product / denominator;
  __extension__ using Wide = __int128;
  return static_cast<int64_t>(static_cast<Wide>(value) * numerator / denominator);
}

}  // namespace

Sequence::Sequence(Flow source)
    : flow(std::move(source)),
      needed(needed_regions(flow)),
      made_at(flow.tensors.size(), kNone),
      last_read(flow.tensors.size(), kNone) {
  tasks.reserve(flow.tasks.size());
  for (const Task& task : flow.tasks) {
    if (task.kernel == nullptr || !needed.has(task.outputs[0])) continue;
    const Position position = size();
    tasks.push_back(static_cast<TaskId>(&task - flow.tasks.data()));
    for_each_input(task, [&](size_t, TensorId root) { last_read[root] = position; });
    for (const TensorId output : task.outputs) {
      if (output != kNone) made_at[output] = last_read[output] = position;
    }
  }
  for (const Flow::Output& output : flow.outputs) {
    if (output.tensor != kNone) last_read[output.tensor] = kForever;
  }
}

int64_t Sequence::bytes_for(TensorId id, BoxSpan box) const {
  const FlowTensor& tensor = flow.tensors[id];
  if (tensor.place != Place::arena) return 0;
  int64_t bytes = size_of(tensor.dtype);
  for (size_t axis = 0; axis < box.size(); ++axis)
    bytes = checked_mul(bytes, tensor.room_for(axis, box[axis]));
  return bytes;
}

TensorId Sequence::overwritten_input(Position position) const {
  const Task& writer = task(position);
  const FlowTensor& output = flow.tensors[writer.outputs[0]];
  if (writer.in_place == 0 || output.place != Place::arena) return kNone;
  const auto is_offered = [&](size_t index) { return index < 32 && ((writer.in_place >> index) & 1) != 0; };
  for (size_t index = 0; index < writer.inputs.size(); ++index) {
    const TensorId id = writer.inputs[index];
    if (!is_offered(index) || id == kNone || last_read[id] != position || made_at[id] == kNone) continue;
    const FlowTensor& input = flow.tensors[id];
    bool suits = input.place == Place::arena && size_of(input.dtype) == size_of(output.dtype) &&
                 input.order == output.order &&
                 std::equal(input.shape.begin(), input.shape.end(), output.shape.begin()) &&
                 (output.padded_axes & ~input.padded_axes) == 0;
    // The kernel must not also read it in another way.
    for_each_input(writer, [&](size_t other, TensorId root) {
      suits &= root != id || (writer.inputs[other] == id && is_offered(other));
    });
    if (suits) return id;
  }
  return kNone;
}

std::optional<Box> driver_range(const Sequence& sequence, const Group& group, const Boxes& around) {
  const Task& last = sequence.task(group.end - 1);
  const TensorId known = group.reduces ? last.outputs[0] : group.driver;
  if (!around.has(known)) return std::nullopt;
  Box range(around[known]);
  if (!group.reduces) return range;
  range.resize(last.operands.inputs[0].shape.size());
  input_region(last, 0, around[known], range);
  return range;
}

void seed_reduction(const Sequence& sequence, const Group& group, BoxSpan tile, Boxes& boxes) {
  if (!group.reduces) return;
  LocalBox box(tile);
  if (through_views(sequence.flow, group.driver, box))
    boxes.include(sequence.flow.tensors[group.driver].root, box);
}

void seed_outputs(const Sequence& sequence, const Group& group, const Task& task, const Boxes& around,
                  BoxSpan tile, BoxSpan range, Boxes& boxes) {
  LocalBox share;
  for (const TensorId output : task.outputs) {
    if (output == kNone || !around.has(output)) continue;
    const bool delivered =
        sequence.last_read[output] >= group.end || (output == group.driver && !group.reduces);
    if (delivered && share_of(group, output, around[output], tile, range, share))
      boxes.include(output, share);
  }
}

void propagate_tile(const Sequence& sequence, const Group& group, const Boxes& around, BoxSpan tile,
                    BoxSpan range, Boxes& boxes) {
  boxes.clear();
  seed_reduction(sequence, group, tile, boxes);
  for (Position position = group.tiled_end() - 1; position >= group.begin; --position) {
    const Task& task = sequence.task(position);
    seed_outputs(sequence, group, task, around, tile, range, boxes);
    if (settle_outputs(task, boxes)) include_inputs(sequence.flow, task, boxes[task.outputs[0]], boxes);
  }
}

MovingAxes trace_axis(const Sequence& sequence, const Boxes& boxes, const Group& group, int axis) {
  TensorId lowest = INT32_MAX;
  TensorId highest = 0;
  for (Position position = group.begin; position < group.end; ++position) {
    for (const TensorId id : sequence.task(position).outputs) {
      if (id == kNone) continue;
      lowest = std::min(lowest, id);
      highest = std::max(highest, id);
    }
  }
  MovingAxes moving(lowest, highest);
  std::vector<bool> read(static_cast<size_t>(highest - lowest + 1));
  const auto is_read = [&](TensorId id) { return read[id - lowest]; };
  const auto is_made_here = [&](TensorId id) { return group.holds(sequence.made_at[id]); };

  LocalBox needed(*driver_range(sequence, group, boxes));
  const int64_t length = needed[axis].size();
  if (const TensorId start = sequence.flow.tensors[group.driver].root; is_made_here(start)) {
    read[start - lowest] = true;
    if (int followed = axis; through_views(sequence.flow, group.driver, needed, &followed))
      moving.set(start, followed);
  }

  for (Position position = group.tiled_end() - 1; position >= group.begin; --position) {
    const Task& task = sequence.task(position);
    const TensorId first = task.outputs[0];
    if (!boxes.has(first)) continue;
    for (size_t index = 1; index < task.outputs.size() && moving[first] == kNone; ++index) {
      const TensorId other = task.outputs[index];
      if (other != kNone && moving[other] != kNone)
        moving.set(first, std::max<int>(task.map->output(index)[moving[other]].axis, kNone));
    }
    if (!is_read(first) && moving[first] == kNone)
      moving.set(first, similar_axis(boxes[first], axis, length));
    for (size_t index = 1; index < task.outputs.size(); ++index) {
      const TensorId other = task.outputs[index];
      if (other == kNone || is_read(other)) continue;
      const std::span<const AxisUse> uses = task.map->output(index);
      const auto same = std::find_if(uses.begin(), uses.end(),
                                     [&](const AxisUse& use) { return use.axis == moving[first]; });
      if (moving[first] != kNone && same != uses.end())
        moving.set(other, static_cast<int>(same - uses.begin()));
    }
    sequence.for_each_input(task, [&](size_t index, TensorId root) {
      if (!is_made_here(root) || moving[root] != kNone) return;
      read[root - lowest] = true;
      if (int followed = moving[first];
          root_region(sequence.flow, task, index, boxes[first], needed, &followed))
        moving.set(root, followed);
    });
  }
  return moving;
}

bool share_of(const Group& group, TensorId id, BoxSpan whole, BoxSpan tile, BoxSpan range, LocalBox& share) {
  share.assign(whole);
  std::uint32_t cut = 0;
  for (const Loop& loop : group.loops) {
    const int axis = (*loop.moving)[id];
    const Interval all = range[loop.axis];
    if (axis == kNone || ((cut >> axis) & 1) != 0) {
      if (tile[loop.axis].begin != all.begin) return false;  // The first tile does it all.
      continue;
    }
    cut |= std::uint32_t{1} << axis;
    const auto place = [&](int64_t at) {
      return whole[axis].begin + scale(at - all.begin, whole[axis].size(), all.size());
    };
    share[axis] = {place(tile[loop.axis].begin), place(tile[loop.axis].end)};
    if (share[axis].empty()) return false;
  }
  return true;
}

Box reduced_box(const Task& task, BoxSpan part, BoxSpan whole_output) {
  Box box(whole_output);
  const std::span<const AxisUse> uses = task.map->input(0);
  for (size_t axis = 0; axis < uses.size(); ++axis) {
    if (uses[axis].kind == AxisUse::Kind::same) box[uses[axis].axis] = part[axis];
  }
  return box;
}

bool can_reduce_in_parts(const Task& task) {
  if (task.inputs.empty() || task.inputs[0] == kNone) return false;
  if (std::any_of(task.inputs.begin() + 1, task.inputs.end(), [](TensorId input) { return input != kNone; }))
    return false;
  const std::span<const AxisUse> uses = task.map->input(0);
  const auto reduces = [](const AxisUse& use) { return use.kind == AxisUse::Kind::reduce; };
  const auto suits = [&](const AxisUse& use) {
    return reduces(use) || (use.kind == AxisUse::Kind::same && !task.map->is_whole(use.axis));
  };
  return std::any_of(uses.begin(), uses.end(), reduces) && std::all_of(uses.begin(), uses.end(), suits) &&
         checked_product(task.operands.inputs[0].shape) != 0;
}

}  // namespace lamina::plan
