#include "plan/plan.h"

#include "plan/emit.h"
#include "plan/sampling.h"

namespace lamina::plan {
namespace {

constexpr int64_t kMaxListedTiles = 1024;

/// "tensor 'x' (float32 [1, 64, 512, 512], 64.0 MiB), which Softmax 'y' needs whole"
std::string describe_floor(const Schedule& schedule) {
  const Sequence& sequence = *schedule.sequence;
  const Storage& storage = schedule.storage;
  const Position step = peak_step(storage.buffers);
  TensorId largest = kNone;
  int64_t bytes = 0;
  for (TensorId id = 0; id < std::ssize(storage.tensors); ++id) {
    if (storage.tensors[id].buffer == kNone) continue;
    const Buffer& buffer = storage.buffers[storage.tensors[id].buffer];
    if (buffer.first > step || buffer.last < step || buffer.bytes <= bytes) continue;
    largest = id;
    bytes = buffer.bytes;
  }
  const int scratch = storage.scratch[step].buffer;
  if (largest == kNone || (scratch != kNone && storage.buffers[scratch].bytes > bytes)) {
    const Task& task = sequence.task(step);
    return text("the scratch space in which {} computes tensor '{}'", task.node->label,
                *sequence.flow.tensors[task.outputs[0]].name);
  }
  const FlowTensor& tensor = sequence.flow.tensors[largest];
  const Storage::Stored& stored = storage.tensors[largest];
  const std::string name = tensor.name->empty()
                               ? "a tensor inside " + sequence.task(sequence.made_at[largest]).node->label
                               : text("tensor '{}'", *tensor.name);
  return text("{} ({} {}), of which {} needs {} at once ({})", name, name_of(tensor.dtype),
              list_text(tensor.shape), sequence.task(sequence.last_read[largest]).node->label,
              stored.is_whole ? "all" : list_text(DimSpan(stored.room)), bytes_text(bytes));
}

}  // namespace

Plan::Plan(Schedule schedule, int threads)
    : arena_bytes_(schedule.storage.arena_bytes),
      cycles_(schedule.storage.cycles),
      threads_(threads),
      numbers_(schedule.sequence->flow.numbers) {
  if (schedule.storage.launch_count > schedule.sequence->size() + kMaxListedTiles) {
    schedule_ = std::make_unique<const Schedule>(std::move(schedule));
    return;
  }
  list_.launches.reserve(static_cast<size_t>(schedule.storage.launch_count));
  list_.operands.reserve(3 * list_.launches.capacity());
  emit_launches(*schedule.sequence, schedule.root, schedule.storage, threads, list_, [] {});
}

size_t Plan::bytes() const {
  const size_t own = sizeof(Plan) + list_.bytes() + (numbers_ ? numbers_->bytes() : 0);
  if (!schedule_) return own;
  const Flow& flow = schedule_->sequence->flow;
  return own + flow.tasks.size() * sizeof(Task) +
         flow.tensors.size() * (sizeof(FlowTensor) + sizeof(Storage::Stored));
}

void Plan::for_each_launch(FunctionRef<void(const Launch&)> visit) const {
  for (const Launch& launch : list_.launches) visit(launch);
  if (!schedule_) return;
  LaunchList list;
  emit_launches(*schedule_->sequence, schedule_->root, schedule_->storage, threads_, list, [&] {
    visit(list.launches.back());
    list.clear();
  });
}

BudgetError refusal(const Shortfall& shortfall, std::string_view limit_name, int64_t limit,
                    int64_t held_bytes) {
  const int64_t floor = checked_add(shortfall.smallest.storage.arena_bytes, held_bytes);
  const int64_t comfortable = checked_add(shortfall.comfortable_bytes, held_bytes);
  std::string message =
      text("{} of {} is too small at these sizes. The floor is set by ", limit_name, bytes_text(limit));
  // A segment without an arena may have no kernel at all.
  if (floor > held_bytes) message += describe_floor(shortfall.smallest) + (held_bytes > 0 ? ", beside " : "");
  if (held_bytes > 0)
    message += text("{} of tensors that outlive a part of the model whose sizes depend on data",
                    bytes_text(held_bytes));
  message += text(". The smallest budget that works is {}{} bytes ({}), with a predicted slowdown of {:.1f}x",
                  is_too_long_to_walk(shortfall.smallest) ? "about " : "", floor, bytes_text(floor),
                  std::max(shortfall.smallest.slowdown, 1.0));
  message +=
      text("; the smallest that costs little time is {} bytes ({})", comfortable, bytes_text(comfortable));
  return {message, floor};
}

}  // namespace lamina::plan
