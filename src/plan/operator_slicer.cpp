#include "plan/operator_slicer.h"

#include "base/thread_pool.h"
#include "compile/analysis.h"
#include "compile/compile.h"
#include "plan/regions.h"

namespace lamina::plan {
namespace {

using Operand = OperatorSlicer::Operand;

/// By value: whether a shape rule reads its elements, or those of something made from it.
std::vector<bool> find_parameters(const compile::Analysis& analysis) {
  const Graph& graph = analysis.graph;
  std::vector<bool> is_parameter(graph.values.size());
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    const bool feeds_one =
        std::ranges::any_of(node.outputs, [&](ValueId id) { return id != kNoValue && is_parameter[id]; });
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      const bool is_consumed = input < 32 && ((analysis.facts.nodes[index].consumed >> input) & 1) != 0;
      if (node.inputs[input] != kNoValue && (is_consumed || feeds_one))
        is_parameter[node.inputs[input]] = true;
    }
  }
  return is_parameter;
}

std::vector<Operand> describe(const compile::Analysis& analysis, std::span<const ValueId> ids) {
  std::vector<Operand> operands(ids.size());
  for (size_t index = 0; index < ids.size(); ++index) {
    if (ids[index] == kNoValue) continue;
    const Type& type = analysis.facts.types[ids[index]];
    const std::string& name = analysis.graph.values[ids[index]].name;
    const std::optional<Dims> shape =
        type.is_tensor() && type.shape ? static_dims(*type.shape) : std::nullopt;
    if (!shape) {
      fail<UnsupportedError>(
          "{} cannot be sliced, because '{}' is no tensor whose shape is known before it runs",
          analysis.graph.nodes.back().label, name);
    }
    operands[index] = {name, type.dtype, *shape};
  }
  return operands;
}

/// Makes an input of a value, so that a weight is neither folded nor packed out of sight.
void declare_input(Graph& graph, ValueId id, const Operand& operand) {
  Value& value = graph.values[id];
  value.constant = {};
  value.declared = {operand.dtype, std::vector<DeclaredDim>()};
  for (const int64_t size : operand.shape) value.declared.shape->push_back({size});
  graph.inputs.push_back(id);
}

OperatorSlicer::Padding padding_of(const ops::AxisUse& window, Interval range, int64_t size) {
  const int64_t from = range.begin * window.stride;
  const int64_t to = (range.end - 1) * window.stride;
  const Interval reach{floor_div(std::min(from, to) + window.first, window.divisor) * window.block,
                       (floor_div(std::max(from, to) + window.last, window.divisor) + 1) * window.block};
  return {intersect(reach, {reach.begin, 0}).size(), intersect(reach, {size, reach.end}).size()};
}

TensorId tensor_at(std::span<const compile::Segment::Port> ports, std::span<const TensorId> tensors,
                   compile::Register where) {
  for (size_t port = 0; port < ports.size(); ++port) {
    if (ports[port].where == where) return tensors[port];
  }
  return kNone;
}

}  // namespace

OperatorSlicer::OperatorSlicer(Graph graph, std::span<const ValueId> inputs,
                               std::span<const ValueId> outputs) {
  const std::string label = graph.nodes.back().label;
  graph.outputs.clear();
  std::vector<int> output_places;
  for (const ValueId id : outputs) {
    output_places.push_back(id == kNoValue ? kNone : static_cast<int>(graph.outputs.size()));
    if (id != kNoValue) graph.outputs.push_back(id);
  }

  const compile::Analysis analysis(graph, {});
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    if (!analysis.facts.nodes[index].op)
      fail<UnsupportedError>("{} cannot be sliced, because Lamina does not know {}", label,
                             graph.nodes[index].op);
  }
  inputs_ = describe(analysis, inputs);
  outputs_ = describe(analysis, outputs);
  const std::vector<bool> is_parameter = find_parameters(analysis);
  graph.inputs.clear();
  std::vector<int> input_places;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const ValueId id = inputs[index];
    is_parameter_.push_back(id != kNoValue && is_parameter[id]);
    const bool stays = id == kNoValue || (is_parameter[id] && graph.values[id].constant);
    input_places.push_back(stays ? kNone : static_cast<int>(graph.inputs.size()));
    if (!stays) declare_input(graph, id, inputs_[index]);
  }

  ThreadPool pool(1);
  program_ = compile::compile(std::move(graph), {}, {.pool = &pool, .reads_weights = false});
  if (program_.stages.size() > 1 || program_.stages[0].dynamic || !program_.stages[0].bindings.empty())
    fail<UnsupportedError>("{} cannot be sliced, because what it reads depends on data", label);
  make_whole_flow(input_places, output_places);
  axes_ = split_axes(flow_, input_tensors_, output_tensors_);
}

void OperatorSlicer::make_whole_flow(std::span<const int> input_places, std::span<const int> output_places) {
  const compile::Stage& stage = program_.stages[0];
  const compile::Segment& segment = stage.segment;
  std::vector<int64_t> slots(stage.tape.slot_count());
  stage.tape.evaluate(std::vector<int64_t>(program_.symbols->size(), sym::Tape::kInvalid), slots);
  // With a region stated, each output keeps a tensor of its own shape, even if it is only a view.
  std::vector<OutputRequest> requests;
  for (const compile::Segment::Port& port : segment.outputs)
    requests.push_back({.region = whole_box(slot_values(segment.values[port.value].dims, slots))});
  flow_ = make_flow(segment, {slots, {}, requests});

  std::vector<TensorId> results;
  for (const Flow::Output& output : flow_.outputs) results.push_back(output.tensor);
  for (const int place : input_places)
    input_tensors_.push_back(tensor_at(segment.inputs, flow_.inputs, place));
  for (const int place : output_places) {
    output_tensors_.push_back(
        place == kNone ? kNone : tensor_at(segment.outputs, results, program_.outputs[place].where));
  }
}

void OperatorSlicer::check(std::span<const std::optional<Box>> wanted) const {
  if (wanted.size() != outputs_.size())
    fail<InputError>("the operator has {} outputs, but slices of {} are given", outputs_.size(),
                     wanted.size());
  for (size_t index = 0; index < wanted.size(); ++index) {
    const std::optional<Box>& box = wanted[index];
    if (!box) continue;
    const Dims& shape = outputs_[index].shape;
    if (outputs_[index].dtype == DType::undefined) fail<InputError>("output {} is absent", index);
    try {
      StorageFormat::named("ND", static_cast<int>(shape.size())).stored_box(shape, *box);
    } catch (const InputError&) {
      rethrow_with_context(text("output {}", index));
    }
  }
}

std::vector<OperatorSlicer::InputSlice> OperatorSlicer::input_slices(
    std::span<const std::optional<Box>> wanted) const {
  check(wanted);
  const auto needed = [&](size_t output) -> const Box* {
    const std::optional<Box>& box = wanted[output];
    return box && !is_empty(*box) ? &*box : nullptr;
  };
  Boxes boxes(flow_);
  for (size_t output = 0; output < wanted.size(); ++output) {
    if (needed(output) != nullptr && output_tensors_[output] != kNone)
      boxes.include(output_tensors_[output], *needed(output));
  }
  for (size_t index = flow_.tasks.size(); index-- > 0;) {
    const Task& task = flow_.tasks[index];
    if (task.kernel != nullptr && settle_outputs(task, boxes))
      include_inputs(flow_, task, boxes[task.outputs[0]], boxes);
  }

  std::vector<InputSlice> slices;
  for (size_t input = 0; input < inputs_.size(); ++input) {
    const Dims& shape = inputs_[input].shape;
    const TensorId id = input_tensors_[input];
    const bool is_read = is_parameter_[input] || (id != kNone && boxes.has(id));
    Box box = is_parameter_[input] ? whole_box(shape) : is_read ? Box(BoxSpan(boxes[id])) : Box(shape.size());
    slices.push_back({std::move(box), SmallVector<Padding>(shape.size()), is_read});
  }
  for (const SplitAxis& split : axes_) {
    // Beyond the ends of one input of a Concat lie the others.
    if (split.kind == AxisKind::concat) continue;
    for (const OperandAxis& output : split.outputs) {
      for (const OperandAxis& input : split.inputs) {
        if (needed(output.operand) == nullptr || !input.window) continue;
        const Padding own = padding_of(*input.window, (*needed(output.operand))[output.axis],
                                       inputs_[input.operand].shape[input.axis]);
        Padding& padding = slices[input.operand].padding[input.axis];
        padding = {std::max(padding.before, own.before), std::max(padding.after, own.after)};
      }
    }
  }
  return slices;
}

std::optional<Box> stored_region(const StorageFormat& format, DimSpan shape, BoxSpan box) {
  if (format.maps_slices()) return format.stored_box(shape, box);
  if (Box(box) == whole_box(shape)) return whole_box(format.stored_shape(shape));
  return std::nullopt;
}

Box logical_region(const StorageFormat& format, DimSpan shape, BoxSpan stored) {
  if (Box(stored) == whole_box(format.stored_shape(shape))) return whole_box(shape);
  return format.logical_box(shape, stored);
}

}  // namespace lamina::plan
