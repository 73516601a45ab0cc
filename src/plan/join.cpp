#include "plan/join.h"

#include "ops/joining.h"
#include "plan/walker.h"

namespace lamina::plan {
namespace {

constexpr double kTolerableGrowth = 1.5;

const ops::Joining* as_joining(const Task& task) {
  const bool could_be = task.inputs.size() > 1 && task.in_place == 0 && task.packed_bytes == 0;
  return could_be ? dynamic_cast<const ops::Joining*>(task.kernel) : nullptr;
}

/// A part can owe a stride of 1, which its readers rely on, to inner axes of size 1 that the whole lacks.
bool keeps_unit_stride(const FlowTensor& part, const FlowTensor& whole) {
  for (size_t axis = 0; axis < part.shape.size(); ++axis) {
    if (part.shape[axis] > 1 && part.strides[axis] == 1 && whole.strides[axis] != 1) return false;
  }
  return true;
}

class Joiner {
 public:
  explicit Joiner(const Schedule& schedule)
      : sequence_(*schedule.sequence),
        flow_(sequence_.flow),
        root_(schedule.root),
        storage_(schedule.storage),
        reads_(flow_.tensors.size()),
        uses_(storage_.buffers.size()) {
    for (const Task& task : flow_.tasks) {
      for (const TensorId id : task.inputs) {
        if (id == kNone || buffer_of(id) == kNone) continue;
        ++reads_[id];
        // A view's strides follow from those that the flow chose.
        uses_[buffer_of(id)].keeps_strides |= task.kernel == nullptr || flow_.tensors[id].padded_axes != 0;
      }
      for (const TensorId id : task.outputs) {
        if (id == kNone || buffer_of(id) == kNone) continue;
        Use& use = uses_[buffer_of(id)];
        use.tensors.push_back(id);
        use.keeps_strides |= task.outputs.size() > 1 || task.kernel->layout(task.operands).row_major;
      }
    }
  }

  /// Returns false if no input has moved.
  bool join(Position position, int axis) {
    const Task& task = sequence_.task(position);
    bool moved = false;
    int64_t start = 0;
    for (const TensorId part : task.inputs) {
      if (can_host(task.outputs[0], part, position)) {
        move_into(task.outputs[0], part, axis, start);
        moved = true;
      }
      start += flow_.tensors[part].shape[axis];
    }
    return moved;
  }

  Storage finish() && {
    storage_.arena_bytes = place_buffers(storage_.buffers);
    return std::move(storage_);
  }

 private:
  struct Use {
    SmallVector<TensorId, 2> tensors;  ///< Each overwrites the one before.
    bool keeps_strides = false;
    bool hosts = false;
  };

  int buffer_of(TensorId id) const { return storage_.tensors[id].buffer; }

  bool can_host(TensorId whole, TensorId part, Position position) const {
    if (buffer_of(whole) == kNone || buffer_of(part) == kNone || storage_.tensors[part].host != kNone)
      return false;
    const Use& use = uses_[buffer_of(part)];
    const Group& home = home_of(sequence_, root_, whole);
    if (use.keeps_strides || use.tensors.back() != part ||
        flow_.tensors[part].order != flow_.tensors[whole].order ||
        !keeps_unit_stride(flow_.tensors[part], flow_.tensors[whole]) ||
        &home_of(sequence_, root_, part) != &home || home.slides) {
      return false;
    }
    // What overwrites the result must not destroy a part that is still needed.
    const bool outlives = storage_.buffers[buffer_of(part)].last > position;
    if (outlives && uses_[buffer_of(whole)].tensors.size() > 1) return false;
    if (storage_.tensors[whole].is_whole) return true;
    // A tile of the result has room only for what it needs of the part.
    const ops::AxisMap& map = *flow_.tasks[flow_.tensors[part].producer].map;
    for (int axis = 0; axis < std::ssize(flow_.tensors[part].shape); ++axis) {
      if (map.is_whole(axis)) return false;
    }
    return reads_[part] == 1 && use.tensors.size() == 1 && !use.hosts;
  }

  void move_into(TensorId whole, TensorId part, int axis, int64_t start) {
    Buffer& own = storage_.buffers[buffer_of(part)];
    Buffer& host = storage_.buffers[buffer_of(whole)];
    host.first = std::min(host.first, own.first);
    host.last = std::max(host.last, own.last);
    own.bytes = 0;
    uses_[buffer_of(whole)].hosts = true;
    for (const TensorId id : uses_[buffer_of(part)].tensors) {
      Storage::Stored& stored = storage_.tensors[id];
      stored.host = whole;
      stored.host_axis = axis;
      stored.host_start = start;
    }
  }

  const Sequence& sequence_;
  const Flow& flow_;
  const Group& root_;
  Storage storage_;
  std::vector<int> reads_;  ///< By tensor.
  std::vector<Use> uses_;   ///< By buffer.
};

}  // namespace

void compute_parts_in_place(Schedule& schedule, int64_t limit) {
  std::optional<Joiner> joiner;
  bool moved = false;
  for (Position position = 0; position < schedule.sequence->size(); ++position) {
    const Task& task = schedule.sequence->task(position);
    const ops::Joining* joining = as_joining(task);
    if (joining == nullptr || schedule.storage.tensors[task.outputs[0]].buffer == kNone) continue;
    if (!joiner) joiner.emplace(schedule);
    moved |= joiner->join(position, joining->joined_axis());
  }
  if (!moved) return;
  Storage joined = std::move(*joiner).finish();
  const double tolerable = kTolerableGrowth * static_cast<double>(schedule.storage.arena_bytes);
  if (joined.arena_bytes <= limit && static_cast<double>(joined.arena_bytes) <= tolerable)
    schedule.storage = std::move(joined);
}

}  // namespace lamina::plan
