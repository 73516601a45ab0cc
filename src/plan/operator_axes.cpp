#include "plan/operator_axes.h"

#include "ops/control/internal.h"

namespace lamina::plan {
namespace {

using ops::AxisUse;
using Kind = AxisUse::Kind;

/// Operators whose results on parts of an axis combine into the result on all of it.
constexpr std::pair<std::string_view, AxisKind> kReductions[] = {
    {"ReduceSum", AxisKind::reduce_sum},       {"ReduceL1", AxisKind::reduce_sum},
    {"ReduceSumSquare", AxisKind::reduce_sum}, {"ReduceMean", AxisKind::reduce_mean},
    {"ReduceMax", AxisKind::reduce_max},       {"ReduceMin", AxisKind::reduce_min},
    {"ReduceProd", AxisKind::reduce_product},
};

bool moves(const AxisUse& use) {
  return use.kind != Kind::whole && use.kind != Kind::fixed && use.kind != Kind::reduce;
}

bool are_alike(const AxisUse& a, const AxisUse& b) {
  const auto numbers = [](const AxisUse& use) {
    return std::tie(use.edge, use.stride, use.first, use.last, use.divisor, use.block);
  };
  return a.kind == b.kind && numbers(a) == numbers(b);
}

/// `near` leads from the traced axis to a task's output, and `far` on to its input.
AxisUse compose(const AxisUse& near, const AxisUse& far) {
  // A range that is folded back into the input has no simple relation to the output's.
  if (far.edge == ops::Edge::reflect || far.edge == ops::Edge::wrap) return {.kind = Kind::custom};
  if (near.kind == Kind::same) return far;
  if (far.kind == Kind::same || (near.kind == Kind::reshape && far.kind == Kind::reshape)) return near;
  return {.kind = Kind::custom};
}

AxisKind kind_of(const AxisUse& use) {
  if (use.kind == Kind::same) return AxisKind::elementwise;
  if (use.kind == Kind::reshape) return AxisKind::reshape;
  if (use.kind == Kind::custom) return AxisKind::irregular;
  if (use.first != use.last || use.stride != 1) return AxisKind::window;
  return use.divisor == 1 && use.block == 1 ? AxisKind::shift : AxisKind::scale;
}

/// Carries a cut along one axis back through a flow. For each axis of each tensor that it reaches, it keeps
/// how that axis follows the cut; only the kind and the numbers of such an AxisUse mean anything.
class Trace {
 public:
  explicit Trace(const Flow& flow) : flow_(flow), uses_(flow.tensors.size()) {}

  void cut(TensorId id, int axis) {
    Uses uses(flow_.tensors[id].shape.size());
    uses[axis] = AxisUse::same(axis);
    reach(id, std::move(uses));
  }

  /// Nothing, if a task must run whole along the cut.
  std::optional<SplitAxis> follow(std::span<const TensorId> inputs) && {
    for (size_t index = flow_.tasks.size(); index-- > 0;) pass(flow_.tasks[index]);
    if (is_blocked_) return std::nullopt;
    SplitAxis split;
    size_t shifts = 0;
    for (size_t input = 0; input < inputs.size(); ++input) {
      if (inputs[input] == kNone || !uses_[inputs[input]]) continue;
      const Uses& uses = *uses_[inputs[input]];
      for (int axis = 0; axis < std::ssize(uses); ++axis) {
        if (!moves(uses[axis])) continue;
        split.inputs.push_back({input, axis});
        if (uses[axis].kind == Kind::window) split.inputs.back().window = uses[axis];
        split.kind = std::max(split.kind, kind_of(uses[axis]));
        shifts += kind_of(uses[axis]) == AxisKind::shift ? 1 : 0;
      }
    }
    if (split.inputs.empty()) split.kind = AxisKind::broadcast;
    if (split.kind == AxisKind::shift && shifts > 1) split.kind = AxisKind::concat;
    return split;
  }

 private:
  using Uses = SmallVector<AxisUse, 4>;

  void reach(TensorId id, Uses uses) {
    std::optional<Uses>& known = uses_[id];
    if (!known) known = uses;
    for (size_t axis = 0; axis < uses.size(); ++axis) {
      AxisUse& use = (*known)[axis];
      // One path cuts the axis and another needs all of it, as in a norm.
      is_blocked_ |= moves(use) != moves(uses[axis]);
      if (moves(use) && !are_alike(use, uses[axis])) use = {.kind = Kind::custom};
    }
  }

  /// A task is driven by its first output.
  void gather_outputs(const Task& task) {
    for (size_t index = 1; index < task.outputs.size(); ++index) {
      if (task.outputs[index] == kNone || !uses_[task.outputs[index]]) continue;
      const Uses& own = *uses_[task.outputs[index]];
      Uses first(task.operands.outputs[0].shape.size());
      for (size_t axis = 0; axis < own.size(); ++axis) {
        const AxisUse& link = task.map->output(index)[axis];
        if (link.kind == Kind::same) first[link.axis] = own[axis];
        is_blocked_ |= link.kind != Kind::same && moves(own[axis]);
      }
      reach(task.outputs[0], std::move(first));
    }
  }

  void pass(const Task& task) {
    gather_outputs(task);
    if (!uses_[task.outputs[0]]) return;
    const Uses& output = *uses_[task.outputs[0]];
    for (int axis = 0; axis < std::ssize(output); ++axis)
      is_blocked_ |= moves(output[axis]) && task.map->is_whole(axis);

    for (size_t input = 0; input < task.inputs.size(); ++input) {
      if (task.inputs[input] == kNone) continue;
      Uses uses;
      for (const AxisUse& use : task.map->input(input)) {
        uses.emplace_back();
        const int end = !moves(use) ? use.axis : use.kind == Kind::reshape ? use.axis_end : use.axis + 1;
        for (auto axis = use.axis; axis < end; ++axis) {
          if (moves(output[axis])) uses.back() = compose(output[axis], use);
        }
      }
      reach(task.inputs[input], std::move(uses));
    }
  }

  const Flow& flow_;
  std::vector<std::optional<Uses>> uses_;  ///< By tensor.
  bool is_blocked_ = false;
};

bool cuts_same_inputs(const SplitAxis& a, const SplitAxis& b) {
  const auto same = [](const OperandAxis& x, const OperandAxis& y) {
    return x.operand == y.operand && x.axis == y.axis &&
           are_alike(x.window.value_or(AxisUse()), y.window.value_or(AxisUse()));
  };
  return a.kind == b.kind && !a.inputs.empty() && std::ranges::equal(a.inputs, b.inputs, same);
}

/// Among the splits of one output: an axis is transposed if it changes place, and order with another.
void mark_transposes(std::vector<SplitAxis>& splits) {
  const auto crosses = [](const SplitAxis& a, const SplitAxis& b) {
    for (const OperandAxis& x : a.inputs) {
      for (const OperandAxis& y : b.inputs) {
        if (x.operand == y.operand && x.axis != a.outputs[0].axis &&
            (x.axis - y.axis) * (a.outputs[0].axis - b.outputs[0].axis) < 0)
          return true;
      }
    }
    return false;
  };
  for (SplitAxis& split : splits) {
    if (split.kind == AxisKind::elementwise &&
        std::ranges::any_of(splits, [&](const SplitAxis& other) { return crosses(split, other); }))
      split.kind = AxisKind::transpose;
  }
}

std::vector<SplitAxis> splits_of_output(const Flow& flow, std::span<const TensorId> inputs, TensorId id,
                                        size_t output) {
  std::vector<SplitAxis> splits;
  const DimSpan shape = flow.tensors[id].shape;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    Trace trace(flow);
    trace.cut(id, axis);
    std::optional<SplitAxis> split = std::move(trace).follow(inputs);
    if (!split || (split->inputs.empty() && shape[axis] == 1)) continue;
    split->outputs.push_back({output, axis});
    splits.push_back(std::move(*split));
  }
  mark_transposes(splits);
  return splits;
}

/// The kernel whose result is a tensor, but for views, copies, and the rounding to a 16-bit float.
const Task* last_kernel(const Flow& flow, TensorId id) {
  while (flow.tensors[id].producer != kNone) {
    const Task& task = flow.tasks[flow.tensors[id].producer];
    const bool computes = task.kernel != nullptr && task.op != &ops::copy_operator();
    if (computes && (task.node->op_name != "Cast" || !is_half(task.operands.outputs[0].dtype))) return &task;
    id = task.inputs[0];
  }
  return nullptr;
}

/// The axes of the two factors that a product sums over. With a bias, its pieces would not add up.
std::optional<std::pair<int, int>> contraction(const Task& task) {
  const std::span<const View> inputs = task.operands.inputs;
  if (inputs.size() < 2 || !inputs[1] ||
      std::any_of(inputs.begin() + 2, inputs.end(), [](const View& view) { return bool(view); }))
    return std::nullopt;
  const std::string& op = task.node->op_name;
  if (op == "MatMul" || (op == "lamina.FusedMatMul" && task.node->label.starts_with("Gemm")))
    return std::pair(inputs[0].rank() - 1, std::max(inputs[1].rank() - 2, 0));
  if (op == "Conv" && inputs[0].shape[1] == inputs[1].shape[1]) return std::pair(1, 1);
  return std::nullopt;
}

void add_reductions(const Flow& flow, std::span<const TensorId> inputs, const Task& task,
                    std::vector<SplitAxis>& splits) {
  const auto add = [&](Trace& trace, AxisKind kind) {
    std::optional<SplitAxis> split = std::move(trace).follow(inputs);
    if (split && split->kind == AxisKind::elementwise) splits.push_back({kind, std::move(split->inputs), {}});
  };
  if (const std::optional<std::pair<int, int>> axes = contraction(task)) {
    Trace trace(flow);
    trace.cut(task.inputs[0], axes->first);
    trace.cut(task.inputs[1], axes->second);
    add(trace, AxisKind::reduce_sum);
  }
  for (const auto& [name, kind] : kReductions) {
    if (name != task.node->op_name) continue;
    const View& input = task.operands.inputs[0];
    // Means of integers are rounded, so they do not combine.
    if (kind == AxisKind::reduce_mean && !is_float(input.dtype)) continue;
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (moves(task.map->input(0)[axis])) continue;
      Trace trace(flow);
      trace.cut(task.inputs[0], axis);
      add(trace, kind);
    }
  }
}

/// Moves axes to their stored places, and adds the size of each one's blocks to `blocks`.
bool store(std::vector<OperandAxis>& axes, std::span<const StorageFormat> formats, Dims& blocks) {
  for (OperandAxis& item : axes) {
    const StorageFormat& format = formats[item.operand];
    if (!format.maps_slices()) return false;
    item.axis = format.stored_axes(item.axis)[0];
    blocks.push_back(format.axes()[item.axis][0].block);
  }
  return true;
}

}  // namespace

std::string_view name_of(AxisKind kind) {
  constexpr std::string_view kNames[] = {
      "elementwise", "transpose", "broadcast",  "shift",       "concat",     "scale",      "window",
      "reshape",     "irregular", "reduce_sum", "reduce_mean", "reduce_max", "reduce_min", "reduce_product"};
  return kNames[static_cast<size_t>(kind)];
}

std::vector<SplitAxis> split_axes(const Flow& flow, std::span<const TensorId> inputs,
                                  std::span<const TensorId> outputs) {
  std::vector<SplitAxis> splits;
  std::vector<TensorId> present;
  for (size_t output = 0; output < outputs.size(); ++output) {
    if (outputs[output] == kNone || checked_product(flow.tensors[outputs[output]].shape) == 0) continue;
    present.push_back(outputs[output]);
    for (SplitAxis& split : splits_of_output(flow, inputs, outputs[output], output)) {
      const auto twin = std::ranges::find_if(splits, [&](const SplitAxis& other) {
        const OperandAxis& last = other.outputs.back();
        return last.operand != output && cuts_same_inputs(split, other) &&
               flow.tensors[outputs[last.operand]].shape[last.axis] ==
                   flow.tensors[outputs[output]].shape[split.outputs[0].axis];
      });
      if (twin == splits.end()) {
        splits.push_back(std::move(split));
      } else {
        twin->outputs.push_back(split.outputs[0]);
      }
    }
  }
  if (const Task* task = present.size() == 1 ? last_kernel(flow, present[0]) : nullptr)
    add_reductions(flow, inputs, *task, splits);
  return splits;
}

std::vector<SplitAxis> stored_split_axes(std::span<const SplitAxis> axes,
                                         std::span<const StorageFormat> inputs,
                                         std::span<const StorageFormat> outputs) {
  std::vector<SplitAxis> result;
  for (SplitAxis split : axes) {
    Dims blocks;
    if (!store(split.inputs, inputs, blocks) || !store(split.outputs, outputs, blocks)) continue;
    // The last block may be short, which would upset a mean's weights, and its zeros a product.
    const bool cuts_blocks = split.kind <= AxisKind::broadcast || split.kind == AxisKind::reduce_sum ||
                             split.kind == AxisKind::reduce_max || split.kind == AxisKind::reduce_min;
    const int64_t block = cuts_blocks ? blocks[0] : 1;
    if (std::ranges::all_of(blocks, [&](int64_t other) { return other == block; }))
      result.push_back(std::move(split));
  }
  return result;
}

}  // namespace lamina::plan
