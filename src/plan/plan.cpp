#include "plan/plan.h"

#include "base/memory.h"
#include "plan/arena.h"
#include "plan/regions.h"
#include "plan/split.h"

namespace lamina::plan {

Plan make_plan(const compile::Segment& segment, const Request& request, int threads) {
  Flow flow = make_flow(segment, request);
  const Boxes boxes = needed_regions(flow);
  Plan plan;
  std::vector<Buffer> buffers;
  std::vector<int> buffer_of(flow.tensors.size(), kNone);
  std::vector<int> scratch_of;
  std::vector<const Task*> tasks;
  for (const Task& task : flow.tasks) {
    if (task.kernel == nullptr || !boxes.has(task.outputs[0])) continue;
    const auto step = static_cast<std::int32_t>(tasks.size());
    tasks.push_back(&task);
    for (const TensorId id : task.inputs) {
      if (id != kNone && buffer_of[flow.tensors[id].root] != kNone)
        buffers[buffer_of[flow.tensors[id].root]].last = step;
    }
    for (const TensorId id : task.outputs) {
      if (id == kNone || flow.tensors[id].place != Place::arena) continue;
      buffer_of[id] = static_cast<int>(buffers.size());
      buffers.push_back({byte_size(flow.tensors[id].dtype, flow.tensors[id].shape), step, step});
    }
    const ops::Work work = task.kernel->work(task.operands, boxes[task.outputs[0]]);
    Launch launch{task.kernel, &task.node->label};
    launch.params = task.operands.params;
    split_among_threads(task, work, boxes[task.outputs[0]], threads, launch, plan.list.intervals);
    launch.scratch_stride = round_up(work.scratch_bytes, kAlignment);
    scratch_of.push_back(static_cast<int>(buffers.size()));
    buffers.push_back({checked_mul(launch.scratch_stride, launch.piece_count > 1 ? threads : 1), step, step});
    plan.list.launches.push_back(launch);
  }
  plan.arena_bytes = place_buffers(buffers);

  const auto resolve = [&](std::span<const TensorId> ids) {
    const std::span<Operand> operands = plan.list.operands.take(ids.size());
    for (size_t index = 0; index < ids.size(); ++index) {
      if (ids[index] == kNone) continue;
      const FlowTensor& tensor = flow.tensors[ids[index]];
      const FlowTensor& root = flow.tensors[tensor.root];
      Operand& operand =
          operands[index] = {{nullptr, tensor.dtype, tensor.shape, tensor.strides}, kAbsolute, tensor.offset};
      if (root.place == Place::input) operand.base = kFirstPort + root.port;
      if (root.place == Place::output)
        operand.base = kFirstPort + static_cast<int>(flow.inputs.size()) + root.port;
      if (buffer_of[tensor.root] != kNone) {
        operand.base = kArena;
        operand.offset += buffers[buffer_of[tensor.root]].offset;
      }
    }
    return operands;
  };
  for (size_t step = 0; step < tasks.size(); ++step) {
    Launch& launch = plan.list.launches[step];
    launch.inputs = resolve(tasks[step]->inputs);
    launch.outputs = resolve(tasks[step]->outputs);
    launch.scratch_offset = buffers[scratch_of[step]].offset;
  }
  plan.numbers = std::move(flow.numbers);
  return plan;
}

}  // namespace lamina::plan
