#include "plan/flow.h"

#include "ops/control/internal.h"
#include "ops/evaluate.h"
#include "plan/invalid_size.h"

namespace lamina::plan {
namespace {

using compile::Segment;
using ops::Layout;

void read_slots(std::span<const compile::Slot> slots, DimSpan values, std::span<int64_t> result) {
  for (size_t index = 0; index < slots.size(); ++index) {
    result[index] = values[slots[index]];
    if (result[index] == sym::Tape::kInvalid) throw InvalidSize();
  }
}

class FlowBuilder {
 public:
  FlowBuilder(const Segment& segment, const Request& request)
      : segment_(segment),
        request_(request),
        tensor_of_(segment.values.size(), kNone),
        port_of_(segment.values.size(), kNone) {
    // Guesses, with room for some copies.
    const size_t tasks = segment.nodes.size() + segment.nodes.size() / 4 + 4;
    flow_.tensors.reserve(segment.values.size() + tasks - segment.nodes.size());
    flow_.tasks.reserve(tasks);
    flow_.ids.reserve(4 * tasks);
    flow_.views.reserve(4 * tasks);
    flow_.inputs.reserve(segment.inputs.size());
  }

  Flow build() && {
    prefetch();
    for (size_t port = 0; port < segment_.inputs.size(); ++port) add_input(port);
    flow_.outputs.resize(segment_.outputs.size());
    for (size_t port = 0; port < segment_.outputs.size(); ++port) {
      if (wish(port).wanted) port_of_[segment_.outputs[port].value] = static_cast<int>(port);
    }
    if (!request_.outputs.empty()) find_read_values();
    for (const Segment::Node& node : segment_.nodes) add_node(node);
    return std::move(flow_);
  }

 private:
  const OutputRequest& wish(size_t port) const {
    static const OutputRequest kWhole;
    return request_.outputs.empty() ? kWhole : request_.outputs[port];
  }

  /// The last call's weights have pushed the model out of the caches. Its scattered parts come back sooner
  /// when they are all asked for at once.
  void prefetch() const {
    for (const Segment::Node& node : segment_.nodes) __builtin_prefetch(node.op.get());
    for (const Segment::Value& value : segment_.values) {
      __builtin_prefetch(&value.dims);
      if (value.constant) __builtin_prefetch(value.constant.strides().data());
    }
  }

  void find_read_values() {
    is_read_.resize(segment_.values.size());
    for (const Segment::Node& node : segment_.nodes) {
      for (const ValueId input : node.inputs) {
        if (input != kNoValue) is_read_[input] = true;
      }
    }
  }

  std::span<int64_t> evaluate(std::span<const compile::Slot> slots) {
    const std::span<int64_t> result = flow_.numbers->take(slots.size());
    read_slots(slots, request_.slots, result);
    return result;
  }

  /// The caller gives it strides.
  TensorId add_tensor(const std::string* name, DType dtype, DimSpan shape) {
    const auto id = static_cast<TensorId>(flow_.tensors.size());
    // Throws on overflow, so that later arithmetic on this tensor cannot.
    checked_mul(checked_product(shape), size_of(dtype));
    FlowTensor& tensor = flow_.tensors.emplace_back();
    tensor.name = name;
    tensor.dtype = dtype;
    tensor.shape = shape;
    tensor.strides = flow_.numbers->take(shape.size());
    std::fill(tensor.strides.begin(), tensor.strides.end(), 0);
    tensor.root = id;
    return id;
  }

  TensorId add_value(ValueId id) {
    const Segment::Value& value = segment_.values[id];
    return tensor_of_[id] = add_tensor(&value.name, value.dtype, evaluate(value.dims));
  }

  void store_in_arena(TensorId id, const AxisOrder& order) {
    FlowTensor& tensor = flow_.tensors[id];
    for (const std::int8_t axis : order) tensor.order.push_back(axis);
    dense_strides(tensor.shape, tensor.order, tensor.strides);
  }

  void add_input(size_t port) {
    flow_.inputs.push_back(add_value(segment_.inputs[port].value));
    FlowTensor& tensor = flow_.tensors.back();
    tensor.place = Place::input;
    tensor.port = static_cast<int>(port);
    const Dims strides =
        request_.input_strides.empty() ? row_major_strides(tensor.shape) : request_.input_strides[port];
    std::copy(strides.begin(), strides.end(), tensor.strides.begin());
  }

  TensorId operand(ValueId value) {
    if (value == kNoValue) return kNone;
    if (tensor_of_[value] == kNone) {
      const Tensor& constant = segment_.values[value].constant;
      FlowTensor& tensor = flow_.tensors[add_value(value)];
      tensor.place = Place::constant;
      tensor.offset = reinterpret_cast<std::intptr_t>(constant.data());
      std::copy(constant.strides().begin(), constant.strides().end(), tensor.strides.begin());
    }
    return tensor_of_[value];
  }

  View view_of(TensorId id) const {
    if (id == kNone) return {};
    const FlowTensor& tensor = flow_.tensors[id];
    return {nullptr, tensor.dtype, tensor.shape, tensor.strides};
  }

  /// Makes the task's views follow its tensors. The strides that they refer to may still change.
  std::span<View> attach_views(Task& task) {
    const std::span<View> views = flow_.views.take(task.inputs.size() + task.outputs.size());
    for (size_t index = 0; index < task.inputs.size(); ++index) views[index] = view_of(task.inputs[index]);
    for (size_t index = 0; index < task.outputs.size(); ++index) {
      views[task.inputs.size() + index] = view_of(task.outputs[index]);
    }
    task.operands.inputs = views.first(task.inputs.size());
    task.operands.outputs = views.last(task.outputs.size());
    return views;
  }

  void map_axes(Task& task) { task.map = flow_.maps.map_of(*task.op, task.operands); }

  void append(const Task& task) {
    for (const TensorId output : task.outputs) {
      if (output != kNone) flow_.tensors[output].producer = static_cast<TaskId>(flow_.tasks.size());
    }
    flow_.tasks.push_back(task);
  }

  /// The caller chooses where the copy is stored.
  TensorId add_copy(TensorId source, const Segment::Node& node) {
    const FlowTensor& original = flow_.tensors[source];
    const TensorId copy = add_tensor(original.name, original.dtype, original.shape);
    if (checked_product(flow_.tensors[copy].shape) == 0) return copy;
    Task task{&ops::copy_operator(), &ops::copy_operator(), &node, flow_.ids.copy({&source, 1}),
              flow_.ids.copy({&copy, 1})};
    attach_views(task);
    map_axes(task);
    append(task);
    return copy;
  }

  /// A copy in the given order. Consumers that want the same one share it.
  TensorId reordered(TensorId source, const AxisOrder& order, const Segment::Node& node) {
    copy_of_.resize(flow_.tensors.size(), kNone);
    if (copy_of_[source] != kNone && flow_.tensors[copy_of_[source]].order == order) return copy_of_[source];
    const TensorId copy = add_copy(source, node);
    store_in_arena(copy, order);
    return copy_of_[source] = copy;
  }

  void add_node(const Segment::Node& node) {
    Task task;
    task.op = node.op.get();
    task.kernel = node.kernel;
    task.node = &node;
    task.inputs = flow_.ids.take(node.inputs.size());
    task.outputs = flow_.ids.take(node.outputs.size());
    task.packed_bytes = node.packed_bytes;
    for (size_t index = 0; index < node.inputs.size(); ++index)
      task.inputs[index] = operand(node.inputs[index]);
    for (size_t index = 0; index < node.outputs.size(); ++index) {
      task.outputs[index] = node.outputs[index] == kNoValue ? kNone : add_value(node.outputs[index]);
    }
    task.operands.params = evaluate(node.params);
    const std::span<View> views = attach_views(task);

    if (checked_product(task.operands.outputs[0].shape) == 0) {
      skip_empty(task);
    } else if (node.kernel != nullptr) {
      add_kernel(task, views);
    } else {
      add_view(task, views);
    }
    for (const ValueId output : node.outputs) {
      if (output != kNoValue && port_of_[output] != kNone) deliver(output, node);
    }
  }

  void skip_empty(const Task& task) {
    for (const TensorId output : task.outputs) {
      if (output == kNone) continue;
      if (checked_product(flow_.tensors[output].shape) != 0) ops::refuse_empty_first_output();
      store_in_arena(output, row_major_order(view_of(output).rank()));
    }
  }

  /// A merge of axes rests on the gap between two runs of `axis`. Below a slice, the tile that stores them
  /// could be narrower than the tensor, which would close that gap.
  void keep_adjacent(const FlowTensor& view, int axis) {
    if (!view.is_sliced) return;
    FlowTensor& root = flow_.tensors[view.root];
    const int64_t step = std::abs(view.strides[axis]);
    for (size_t own = 0; own < root.shape.size(); ++own) {
      const int64_t span = root.strides[own] * root.shape[own];
      if (span > step && span <= step * view.shape[axis]) root.padded_axes |= std::uint32_t{1} << own;
    }
  }

  void add_view(Task& task, std::span<View> views) {
    const auto& op = static_cast<const ops::ViewOperator&>(*task.op);
    if (!op.can_view(task.operands)) {
      task.inputs[0] = reordered(task.inputs[0], row_major_order(views[0].rank()), *task.node);
      views[0] = view_of(task.inputs[0]);
    }
    map_axes(task);
    FlowTensor& output = flow_.tensors[task.outputs[0]];
    const FlowTensor& input = flow_.tensors[task.inputs[0]];
    output.place = Place::view;
    output.root = input.root;
    output.is_sliced = input.is_sliced;
    for (int axis = 0; axis < views[0].rank(); ++axis) {
      const ops::AxisUse& use = task.map->input(0)[axis];
      if (use.kind != ops::AxisUse::Kind::reshape) {
        output.is_sliced |= use.kind != ops::AxisUse::Kind::same && input.shape[axis] > 1;
      } else if (axis > use.input_begin && input.shape[axis] > 1) {
        keep_adjacent(input, axis);
      }
    }
    output.offset = input.offset +
                    op.view(task.operands, whole_box(output.shape), output.strides) * size_of(output.dtype);
    append(task);
  }

  void add_kernel(Task& task, std::span<View> views) {
    const Layout layout = task.kernel->layout(task.operands);
    for (size_t index = 0; index < task.inputs.size(); ++index) {
      const View& input = views[index];
      if (!input) continue;
      const int axis = index < layout.unit_inputs.size() ? layout.unit_inputs[index] : Layout::kAny;
      if (axis != Layout::kAny ? has_unit_stride(input.shape, input.strides, axis)
                               : !layout.row_major || is_row_major(input.shape, input.strides)) {
        continue;
      }
      const AxisOrder order =
          axis != Layout::kAny ? order_with_innermost(input.rank(), axis) : row_major_order(input.rank());
      task.inputs[index] = reordered(task.inputs[index], order, *task.node);
      views[index] = view_of(task.inputs[index]);
    }
    for (const TensorId input : task.inputs) {
      if (layout.row_major && input != kNone)
        flow_.tensors[flow_.tensors[input].root].padded_axes = ~std::uint32_t{0};
    }
    task.in_place = layout.in_place;
    map_axes(task);

    for (size_t index = 0; index < task.outputs.size(); ++index) {
      const TensorId output = task.outputs[index];
      if (output == kNone) continue;
      const int port = port_of_[task.node->outputs[index]];
      if (port != kNone && can_write_to_port(task, index, layout, port)) {
        store_in_port(output, port);
      } else {
        store_in_arena(output,
                       index == 0 ? output_order(task, layout) : row_major_order(view_of(output).rank()));
      }
    }
    append(task);
  }

  AxisOrder output_order(const Task& task, const Layout& layout) const {
    const int rank = task.operands.outputs[0].rank();
    if (layout.unit_output != Layout::kAny) return order_with_innermost(rank, layout.unit_output);
    if (!layout.follows_input) return row_major_order(rank);
    // Follow the input with the most elements, and among equals one that was stored with a purpose.
    const FlowTensor* leader = nullptr;
    std::pair<int64_t, bool> best{0, false};
    for (const TensorId id : task.inputs) {
      if (id == kNone || view_of(id).rank() != rank) continue;
      const FlowTensor& input = flow_.tensors[id];
      std::pair<int64_t, bool> score{1, flow_.tensors[input.root].place == Place::arena};
      for (int axis = 0; axis < rank; ++axis) score.first *= input.strides[axis] != 0 ? input.shape[axis] : 1;
      if (score > best) {
        best = score;
        leader = &input;
      }
    }
    if (leader == nullptr) return row_major_order(rank);
    return leader->place == Place::arena ? leader->order : order_of(leader->shape, leader->strides);
  }

  Box port_box(int port, DimSpan shape) const {
    return wish(port).region ? *wish(port).region : whole_box(shape);
  }

  Dims port_strides(int port, DimSpan shape) const {
    return wish(port).strides.empty() ? row_major_strides(extents(port_box(port, shape)))
                                      : wish(port).strides;
  }

  bool can_write_to_port(const Task& task, size_t index, const Layout& layout, int port) const {
    const DimSpan shape = task.operands.outputs[index].shape;
    const Box box = port_box(port, shape);
    if (box != whole_box(shape)) {
      // The caller's storage holds the region alone, so nothing else may be written there, or read.
      if (task.outputs.size() > 1 || is_read_[task.node->outputs[index]]) return false;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (task.map->is_whole(static_cast<int>(axis)) && box[axis].size() != shape[axis]) return false;
      }
    }
    const Dims strides = port_strides(port, shape);
    if (layout.row_major || index > 0) return is_row_major(shape, strides);
    return layout.unit_output == Layout::kAny || has_unit_stride(shape, strides, layout.unit_output);
  }

  void store_in_port(TensorId id, int port) {
    FlowTensor& tensor = flow_.tensors[id];
    const Dims strides = port_strides(port, tensor.shape);
    std::copy(strides.begin(), strides.end(), tensor.strides.begin());
    flow_.outputs[port] = {id, port_box(port, tensor.shape)};
    tensor.place = Place::output;
    tensor.port = port;
    tensor.offset = -view_of(id).offset_of(flow_.outputs[port].box) * size_of(tensor.dtype);
  }

  /// A view that shows all of a tensor in the arena, in the order that the caller wants, needs no copy:
  /// that tensor is written straight to the caller's storage.
  bool adopt_root(TensorId id, int port) {
    const FlowTensor& view = flow_.tensors[id];
    FlowTensor& root = flow_.tensors[view.root];
    if (view.place != Place::view || root.place != Place::arena || view.offset != 0 || wish(port).region ||
        checked_product(view.shape) != checked_product(root.shape) ||
        !is_row_major(view.shape, view.strides) ||
        !is_row_major(view.shape, port_strides(port, view.shape))) {
      return false;
    }
    root.place = Place::output;
    root.port = port;
    flow_.outputs[port] = {view.root, whole_box(root.shape)};
    return true;
  }

  void deliver(ValueId value, const Segment::Node& node) {
    const int port = port_of_[value];
    if (flow_.outputs[port].tensor != kNone || adopt_root(tensor_of_[value], port)) return;
    store_in_port(add_copy(tensor_of_[value], node), port);
  }

  const Segment& segment_;
  const Request& request_;
  Flow flow_;
  // By value of the segment.
  std::vector<TensorId> tensor_of_;
  std::vector<int> port_of_;
  std::vector<bool> is_read_;  ///< Only if outputs are requested.

  std::vector<TensorId> copy_of_;  ///< By tensor: its latest reordered copy.
};

}  // namespace

Dims slot_values(std::span<const compile::Slot> slots, DimSpan values) {
  Dims result(slots.size());
  read_slots(slots, values, result);
  return result;
}

Flow make_flow(const compile::Segment& segment, const Request& request) {
  return FlowBuilder(segment, request).build();
}

}  // namespace lamina::plan
