#include "plan/target_inventory.h"

#include "ops/control/internal.h"
#include "plan/walker.h"

namespace lamina::plan {
namespace {

using Role = Inventory::Role;

void widen(Dims& room, BoxSpan box) {
  room.resize(box.size());
  for (size_t axis = 0; axis < box.size(); ++axis) room[axis] = std::max(room[axis], box[axis].size());
}

/// Finds the most that one launch reads and writes of each operand.
class OperandMeasurer final : public Walker::Visitor {
 public:
  OperandMeasurer(const Sequence& sequence, Inventory& inventory)
      : sequence_(sequence), inventory_(inventory) {}

  void hold(TensorId /*id*/, BoxSpan /*box*/, const LocalBox* /*kept*/) override {}

  void launch(Position position, BoxSpan box, const ops::Part* part) override {
    const Task& task = sequence_.task(position);
    Inventory::Step& step = inventory_.steps[position];
    widen(step.outputs[0].room, box);
    for (size_t index = 0; index < task.inputs.size(); ++index) {
      if (task.inputs[index] == kNone) continue;
      LocalBox needed;
      needed.resize(sequence_.flow.tensors[task.inputs[index]].shape.size());
      if (!input_region(task, index, box, needed)) continue;
      for (size_t axis = 0; part != nullptr && index == 0 && axis < needed.size(); ++axis) {
        if (task.map->input(0)[axis].kind == ops::AxisUse::Kind::reduce) needed[axis] = part->box[axis];
      }
      widen(step.inputs[index].room, needed);
      if (through_views(sequence_.flow, task.inputs[index], needed))
        widen(step.inputs[index].root_room, needed);
    }
  }

 private:
  const Sequence& sequence_;
  Inventory& inventory_;
};

Inventory::Item item_of(const FlowTensor& tensor, const Storage::Stored& stored) {
  Inventory::Item item{tensor.name != nullptr ? *tensor.name : "", tensor.dtype};
  item.shape = item.room = Dims(tensor.shape);
  const bool is_in_arena = tensor.place == Place::arena;
  item.format =
      order_format(is_in_arena ? tensor.order : row_major_order(static_cast<int>(item.room.size())));
  item.root = tensor.root;
  switch (tensor.place) {
    case Place::input: item.role = Role::input; break;
    case Place::output: item.role = Role::output; break;
    case Place::constant: item.role = Role::weight; break;
    case Place::view: item.role = Role::view; break;
    case Place::arena:
      if (stored.buffer == kNone) break;
      item.role = Role::arena;
      item.room = Dims(DimSpan(stored.room));
      item.buffer = stored.buffer;
  }
  return item;
}

}  // namespace

Inventory schedule_inventory(const Schedule& schedule, const Target& target) {
  const Sequence& sequence = *schedule.sequence;
  Inventory inventory;
  inventory.buffers = schedule.storage.buffers;
  const bool stores_empty = target.tensor_bytes(8, Dims{0}) > 0;
  for (size_t id = 0; id < sequence.flow.tensors.size(); ++id) {
    Inventory::Item& item =
        inventory.items.emplace_back(item_of(sequence.flow.tensors[id], schedule.storage.tensors[id]));
    // Only where formats are the CPU's can a part lie in the tensor that it is joined into.
    if (item.role == Role::arena && !target.has_formats())
      item.buffer = schedule.storage.outermost(static_cast<TensorId>(id)).buffer;
    if (stores_empty && item.role == Role::unused && checked_product(item.room) == 0) {
      // No launch writes it, so it has no lifetime of its own.
      item.role = Role::arena;
      item.buffer = static_cast<int>(inventory.buffers.size());
      inventory.buffers.push_back({0, 0, std::max(sequence.size() - 1, 0)});
    }
  }
  if (!target.has_formats()) return inventory;

  for (Position position = 0; position < sequence.size(); ++position) {
    const Task& task = sequence.task(position);
    Inventory::Step& step = inventory.steps.emplace_back();
    step.op = task.op == &ops::copy_operator() ? kCopyStep : task.node->op_name;
    step.label = task.node->label;
    for (const TensorId id : task.inputs) step.inputs.push_back({id});
    for (const TensorId id : task.outputs) {
      const bool is_further = id != kNone && !step.outputs.empty();
      step.outputs.push_back({id, is_further ? inventory.items[id].room : Dims()});
    }
  }
  OperandMeasurer measurer(sequence, inventory);
  Walker(sequence, schedule.root, measurer).walk();
  return inventory;
}

}  // namespace lamina::plan
