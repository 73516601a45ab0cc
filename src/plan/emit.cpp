#include "plan/emit.h"

#include "ops/control/internal.h"
#include "plan/split.h"
#include "plan/walker.h"

namespace lamina::plan {
namespace {

class Emitter final : public Walker::Visitor {
 public:
  Emitter(const Sequence& sequence, const Storage& storage, int threads, LaunchList& list,
          FunctionRef<void()> added)
      : sequence_(sequence),
        flow_(sequence.flow),
        storage_(storage),
        threads_(threads),
        list_(list),
        added_(added) {}

  void hold(TensorId id, BoxSpan box, const LocalBox* kept) override {
    const Storage::Stored& stored = storage_.tensors[id];
    if (stored.owner != id || stored.is_whole || stored.host != kNone) return;
    Boxes& held = held_ ? *held_ : held_.emplace(flow_);
    if (kept != nullptr && contains(held[id], box)) return;
    LocalBox room(kept != nullptr ? held[id] : box);
    int shifted = kNone;
    for (size_t axis = 0; axis < box.size(); ++axis) {
      if (kept != nullptr && box[axis].end <= room[axis].end) continue;
      LAMINA_ASSERT(box[axis].size() <= stored.room[axis] && (kept == nullptr || shifted == kNone));
      room[axis] = {box[axis].begin, box[axis].begin + stored.room[axis]};
      shifted = static_cast<int>(axis);
    }
    if (kept != nullptr) move_rows(id, *kept, shifted, room[shifted].begin - held[id][shifted].begin);
    held.set(id, room);
  }

  void launch(Position position, BoxSpan box, const ops::Part* part) override {
    const Task& task = sequence_.task(position);
    Launch& launch = list_.launches.emplace_back();
    launch.kernel = task.kernel;
    launch.node = task.node;
    const std::span<Operand> inputs = list_.operands.take(task.inputs.size());
    for (size_t index = 0; index < inputs.size(); ++index)
      inputs[index] = task.inputs[index] == kNone ? Operand() : input_operand(task, index, box, part);
    const std::span<Operand> outputs = list_.operands.take(task.outputs.size());
    for (size_t index = 0; index < outputs.size(); ++index)
      outputs[index] = task.outputs[index] == kNone ? Operand() : stored_operand(task.outputs[index]);
    launch.inputs = inputs;
    launch.outputs = outputs;
    launch.params = task.operands.params;
    if (const Storage::Scratch& scratch = storage_.scratch[position]; scratch.buffer != kNone) {
      launch.scratch_offset = storage_.buffers[scratch.buffer].offset;
      launch.scratch_stride = scratch.stride;
    }
    if (part != nullptr) {
      const ops::Part copy{list_.intervals.copy(part->box), part->seen, part->last};
      launch.part = list_.parts.copy({&copy, 1}).data();
    }
    const ops::Work work = work_of(task, box, part);
    launch.cycles = work.cycles;
    finish(launch, *task.map, work, box, [&](BoxSpan piece) { return work_of(task, piece, part).cycles; });
  }

 private:
  void finish(Launch& launch, const ops::AxisMap& map, const ops::Work& work, BoxSpan box,
              CyclesOf cycles_of) {
    split_among_threads(launch.outputs[0].view, map, work, box, cycles_of, threads_, launch, list_.intervals);
    added_();
  }

  Operand stored_operand(TensorId id) {
    const FlowTensor& tensor = flow_.tensors[id];
    Operand operand{{nullptr, tensor.dtype, tensor.shape, tensor.strides}, kAbsolute, tensor.offset};
    if (tensor.place == Place::input) operand.base = kFirstPort + tensor.port;
    if (tensor.place == Place::output)
      operand.base = kFirstPort + static_cast<int>(flow_.inputs.size()) + tensor.port;
    const Storage::Stored& stored = storage_.tensors[id];
    if (stored.host != kNone) {
      operand = stored_operand(stored.host);
      operand.view.dtype = tensor.dtype;
      operand.view.shape = tensor.shape;
      operand.offset += stored.host_start * operand.view.strides[stored.host_axis] * size_of(tensor.dtype);
      return operand;
    }
    // A tensor that no tile has needed yet is not read.
    if (stored.buffer == kNone || (!stored.is_whole && !(held_ && held_->has(stored.owner)))) return operand;
    operand.base = kArena;
    operand.offset = storage_.buffers[stored.buffer].offset;
    if (stored.is_whole) return operand;
    const std::span<int64_t> strides = list_.strides.take(tensor.shape.size());
    dense_strides(stored.room, tensor.order, strides);
    operand.view.strides = strides;
    operand.offset -= operand.view.offset_of((*held_)[stored.owner]) * size_of(tensor.dtype);
    return operand;
  }

  /// For a view whose strides are those of the whole tensors.
  Operand whole_view(TensorId id) {
    const FlowTensor& view = flow_.tensors[id];
    Operand operand = stored_operand(view.root);
    operand.view = {nullptr, view.dtype, view.shape, view.strides};
    operand.offset += view.offset - flow_.tensors[view.root].offset;
    return operand;
  }

  Operand input_operand(const Task& task, size_t index, BoxSpan box, const ops::Part* part = nullptr) {
    const TensorId id = task.inputs[index];
    const FlowTensor& tensor = flow_.tensors[id];
    if (tensor.place != Place::view) return stored_operand(id);
    if (storage_.tensors[tensor.root].is_whole) return whole_view(id);
    LocalBox needed;
    needed.resize(tensor.shape.size());
    if (!input_region(task, index, box, needed)) return whole_view(id);
    if (part != nullptr) needed.assign(part->box);

    const Task& viewer = flow_.tasks[tensor.producer];
    Operand operand = input_operand(viewer, 0, needed);
    const std::span<int64_t> strides = list_.strides.take(tensor.shape.size());
    std::fill(strides.begin(), strides.end(), 0);
    const ops::Operands operands{{&operand.view, 1}, viewer.operands.outputs, viewer.operands.params};
    operand.offset += static_cast<const ops::ViewOperator*>(viewer.op)->view(operands, needed, strides) *
                      size_of(tensor.dtype);
    operand.view = {nullptr, tensor.dtype, tensor.shape, strides};
    return operand;
  }

  /// Moves kept rows towards the start of their storage, in runs short enough not to overlap.
  void move_rows(TensorId id, LocalBox kept, int axis, int64_t shift) {
    LAMINA_ASSERT(shift > 0);
    const Interval all = kept[axis];
    for (int64_t begin = all.begin; begin < all.end; begin += shift) {
      kept[axis] = {begin, std::min(begin + shift, all.end)};
      const std::span<Operand> operands = list_.operands.take(2);
      operands[0] = operands[1] = stored_operand(id);
      operands[1].offset -= shift * operands[1].view.strides[axis] * size_of(operands[1].view.dtype);
      list_.launches.push_back({&ops::copy_operator(), sequence_.task(sequence_.made_at[id]).node,
                                operands.first(1), operands.last(1)});
      const auto work = [](BoxSpan rows) { return ops::copy_operator().work({}, rows); };
      finish(list_.launches.back(), ops::AxisMap(), work(kept), kept,
             [&](BoxSpan rows) { return work(rows).cycles; });
    }
  }

  const Sequence& sequence_;
  const Flow& flow_;
  const Storage& storage_;
  int threads_;
  LaunchList& list_;
  FunctionRef<void()> added_;
  std::optional<Boxes> held_;  ///< The box that each buffer stands for at present, unless it is whole.
};

}  // namespace

void emit_launches(const Sequence& sequence, const Group& root, const Storage& storage, int threads,
                   LaunchList& list, FunctionRef<void()> added) {
  Emitter emitter(sequence, storage, threads, list, added);
  Walker(sequence, root, emitter).walk();
}

}  // namespace lamina::plan
