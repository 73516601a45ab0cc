#include "plan/recompute.h"

#include <utility>

#include "plan/schedule.h"

namespace lamina::plan {
namespace {

/// Each statistics pass repeats all before it, so the flow grows with the square of their number.
constexpr size_t kMaxTasks = 6000;
/// A reduction over fewer elements fits in a tile, and needs no pass of its own.
constexpr int64_t kLongReduction = 1024;
constexpr double kCheapFlopsAnElement = 4;
constexpr int64_t kMuchSmaller = 8;

class Recomputer {
 public:
  Recomputer(Flow& flow, int64_t bytes)
      : flow_(flow), bytes_(bytes), tasks_(std::exchange(flow.tasks, {})), states_(flow.tensors.size()) {
    for (size_t id = 0; id < states_.size(); ++id) states_[id].producer = flow.tensors[id].producer;
  }

  bool run() {
    if (tasks_.size() > kMaxTasks) return false;
    for (const Task& task : tasks_) {
      const TensorId first = task.outputs[0];
      State& state = states_[first];
      state.is_generated = task.kernel == nullptr ? states_[task.inputs[0]].is_generated : is_generator(task);
      state.is_large = task.kernel == nullptr ? states_[task.inputs[0]].is_large : is_large(task);
      // A view is only made when a kernel reads it, of whichever copy is current then.
      if (state.is_generated || (task.kernel == nullptr && state.is_large)) continue;
      ++reader_;
      append(task, false);
      state.current = first;
      state.stamp = pass_;
      if (ends_pass(task)) ++pass_;
      if (flow_.tasks.size() > kMaxTasks) return false;
    }
    return changed_;
  }

 private:
  struct State {
    TaskId producer = kNone;
    bool is_large = false;
    bool is_generated = false;
    TensorId current = kNone;
    int64_t stamp = -1;  ///< The pass, or for a generated tensor the reader, that `current` was made for.
  };

  int64_t arena_bytes(TensorId id) const {
    const FlowTensor& root = flow_.tensors[flow_.tensors[id].root];
    return root.place == Place::arena ? byte_size(root.dtype, root.shape) : 0;
  }

  bool is_large(const Task& task) const {
    return task.outputs.size() == 1 && arena_bytes(task.outputs[0]) >= bytes_;
  }

  bool is_generator(const Task& task) const {
    const int64_t bytes = arena_bytes(task.outputs[0]);
    if (task.outputs.size() > 1 || bytes < bytes_ / (kMuchSmaller * kMuchSmaller) || bytes == 0) return false;
    const Box box = whole_box(task.operands.outputs[0].shape);
    if (task.kernel->work(task.operands, box).flops > kCheapFlopsAnElement * static_cast<double>(volume(box)))
      return false;
    return std::all_of(task.inputs.begin(), task.inputs.end(), [&](TensorId input) {
      return input == kNone || states_[input].is_generated || arena_bytes(input) * kMuchSmaller <= bytes;
    });
  }

  bool ends_pass(const Task& task) const {
    return task.kernel != nullptr && can_reduce_in_parts(task) && states_[task.inputs[0]].is_large &&
           checked_product(task.operands.inputs[0].shape) / checked_product(task.operands.outputs[0].shape) >=
               kLongReduction;
  }

  TensorId current(TensorId id) {
    if (id == kNone || (!states_[id].is_large && !states_[id].is_generated)) return id;
    const int64_t stamp = states_[id].is_generated ? reader_ : pass_;
    if (states_[id].stamp != stamp) {
      const Task& producer = tasks_[states_[id].producer];
      changed_ |= producer.kernel != nullptr && (states_[id].current != kNone || states_[id].is_generated);
      states_[id].current = append(producer, true);
      states_[id].stamp = stamp;
    }
    return states_[id].current;
  }

  /// Returns its first output: with `as_copy`, a new tensor.
  TensorId append(Task task, bool as_copy) {
    task.inputs = flow_.ids.copy(task.inputs);
    for (TensorId& input : task.inputs) input = current(input);
    if (as_copy) {
      const auto id = static_cast<TensorId>(flow_.tensors.size());
      FlowTensor copy = flow_.tensors[task.outputs[0]];
      copy.root = task.kernel == nullptr ? flow_.tensors[task.inputs[0]].root : id;
      flow_.tensors.push_back(std::move(copy));
      task.outputs = flow_.ids.copy({&id, 1});
    }
    for (const TensorId output : task.outputs) {
      if (output != kNone) flow_.tensors[output].producer = static_cast<TaskId>(flow_.tasks.size());
    }
    flow_.tasks.push_back(task);
    return flow_.tasks.back().outputs[0];
  }

  Flow& flow_;
  int64_t bytes_;
  std::vector<Task> tasks_;
  std::vector<State> states_;  ///< By original tensor.
  int64_t pass_ = 0;
  int64_t reader_ = 0;
  bool changed_ = false;
};

}  // namespace

bool recompute_large_tensors(Flow& flow, int64_t bytes) { return Recomputer(flow, bytes).run(); }

}  // namespace lamina::plan
