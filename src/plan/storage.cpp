#include "plan/storage.h"

#include <utility>

#include "base/memory.h"
#include "plan/split.h"
#include "plan/walker.h"

namespace lamina::plan {
namespace {

class Measurer final : public Walker::Visitor {
 public:
  Measurer(const Sequence& sequence, const Group& root, int threads, Interrupter interrupter)
      : sequence_(sequence),
        root_(root),
        threads_(threads),
        interrupter_(interrupter),
        keeps_(sequence.flow.tensors.size()),
        is_shared_(sequence.tasks.size()) {
    storage_.tensors.resize(sequence.flow.tensors.size());
    storage_.scratch.resize(sequence.tasks.size());
    storage_.rooms = std::make_shared<Pool<int64_t>>();
    storage_.rooms->reserve(4 * sequence.tasks.size());
    storage_.buffers.reserve(2 * sequence.tasks.size());
  }

  void hold(TensorId id, BoxSpan box, const LocalBox* kept) override {
    Storage::Stored& stored = storage_.tensors[id];
    const FlowTensor& tensor = sequence_.flow.tensors[id];
    const bool is_new = std::exchange(stored.owner, id) == kNone;
    if (is_new) stored.room = storage_.rooms->take(box.size());
    stored.is_whole = true;
    for (size_t axis = 0; axis < box.size(); ++axis) {
      stored.room[axis] = std::max(is_new ? 0 : stored.room[axis], tensor.room_for(axis, box[axis]));
      stored.is_whole &= stored.room[axis] == tensor.shape[axis];
    }
    if (kept != nullptr) keeps_[id] = true;
  }

  void launch(Position position, BoxSpan box, const ops::Part* part) override {
    interrupter_.tick();
    const ops::Work work = work_of(sequence_.task(position), box, part);
    int64_t& stride = storage_.scratch[position].stride;
    stride = std::max(stride, round_up(work.scratch_bytes, kAlignment));
    if (useful_threads(work, threads_) > 1) is_shared_[position] = true;
    ++storage_.launch_count;
    storage_.flops += work.flops;
    storage_.cycles += work.cycles;
  }

  Storage finish() && {
    for (Position position = 0; position < sequence_.size(); ++position) {
      for (const TensorId id : sequence_.task(position).outputs) {
        if (id != kNone && storage_.tensors[id].owner != kNone) assign_buffer(id, position);
      }
      Storage::Scratch& scratch = storage_.scratch[position];
      if (scratch.stride == 0) continue;
      scratch.buffer =
          add_buffer({checked_mul(scratch.stride, is_shared_[position] ? threads_ : 1), position, position});
    }
    storage_.arena_bytes = place_buffers(storage_.buffers);
    return std::move(storage_);
  }

 private:
  int add_buffer(const Buffer& buffer) {
    storage_.buffers.push_back(buffer);
    return static_cast<int>(storage_.buffers.size() - 1);
  }

  /// A step inside a loop below `home` recurs until that loop ends.
  static std::pair<Position, Position> steps_around(const Group& home, Position position) {
    for (const Group& child : home.children) {
      if (child.holds(position)) return {child.begin, child.end - 1};
    }
    return {position, position};
  }

  void assign_buffer(TensorId id, Position position) {
    const Group& home = home_of(sequence_, root_, id);
    Storage::Stored& stored = storage_.tensors[id];
    const Position first = keeps_[id] ? home.begin : steps_around(home, position).first;
    const Position last = keeps_[id] ? home.end - 1 : steps_around(home, sequence_.last_read[id]).second;

    // A halo that is computed twice must find its input intact, so only tiles of one loop overwrite each
    // other.
    const bool once_a_tile = !home.slides && &group_at(root_, position) == &home;
    const TensorId input = once_a_tile && id == sequence_.task(position).outputs[0]
                               ? sequence_.overwritten_input(position)
                               : kNone;
    if (input != kNone && &home_of(sequence_, root_, input) == &home) {
      stored = storage_.tensors[input];
      storage_.buffers[stored.buffer].last = last;
    } else {
      stored.buffer = add_buffer({byte_size(sequence_.flow.tensors[id].dtype, stored.room), first, last});
    }
  }

  const Sequence& sequence_;
  const Group& root_;
  int threads_;
  Interrupter interrupter_;
  Storage storage_;
  std::vector<bool> keeps_;      ///< By tensor: it holds rows from one tile to the next.
  std::vector<bool> is_shared_;  ///< By position: threads share it.
};

}  // namespace

ops::Work work_of(const Task& task, BoxSpan box, const ops::Part* part) {
  ops::Work work = task.kernel->work(task.operands, box);
  if (part == nullptr) return work;
  const std::span<const ops::AxisUse> uses = task.map->input(0);
  for (size_t axis = 0; axis < uses.size(); ++axis) {
    if (uses[axis].kind != ops::AxisUse::Kind::reduce) continue;
    const double share = static_cast<double>(part->box[axis].size()) /
                         static_cast<double>(task.operands.inputs[0].shape[axis]);
    work.flops *= share;
    work.cycles *= share;
  }
  return work;
}

Storage lay_out(const Sequence& sequence, const Group& root, int threads, Coverage coverage,
                Interrupter interrupter) {
  Measurer measurer(sequence, root, threads, interrupter);
  Walker(sequence, root, measurer, coverage).walk();
  return std::move(measurer).finish();
}

}  // namespace lamina::plan
