#include "runtime/executable.h"

#include "kernels/copy.h"
#include "plan/regions.h"
#include "runtime/callee.h"
#include "runtime/executor.h"
#include "runtime/inputs.h"

namespace lamina::runtime {
namespace {

using compile::kNoRegister;
using compile::Origin;
using compile::Segment;
using compile::Stage;

int64_t read_symbol(const Stage::Binding& binding, const Data& data) {
  switch (binding.kind) {
    case Origin::Kind::presence: return data.empty() ? 0 : 1;
    case Origin::Kind::length: return data.sequence ? std::ssize(*data.sequence) : 0;
    // The lowest integer is the tape's mark for "unknown". As a size or a bound, its neighbour means the
    // same.
    case Origin::Kind::element: return std::max(to_ints(data.tensor).at(binding.index), -INT64_MAX);
    default: return data.tensor.shape().at(binding.index);
  }
}

Data row_major(const Data& data) {
  if (data.tensor) return {kernels::contiguous(data.tensor)};
  return data;
}

Tensor crop(const Tensor& tensor, BoxSpan box) {
  const int64_t offset = is_empty(box) ? 0 : view_of(tensor).offset_of(box) * size_of(tensor.dtype());
  const Tensor part = Tensor::borrow(tensor.dtype(), to_vector(extents(box)),
                                     tensor.data<std::byte>() + offset, tensor.strides());
  Tensor copy(part.dtype(), part.shape());
  kernels::copy_box(view_of(part), view_of(copy), whole_box(part.shape()));
  return copy;
}

class Callees final : public ops::Subgraphs {
 public:
  explicit Callees(std::span<const std::unique_ptr<Callee>> callees) : callees_(callees) {}

  std::vector<Data> call(size_t index, std::span<const Data> arguments) override {
    std::vector<Data> results = callees_[index]->call(arguments);
    for (Data& result : results) result = row_major(result);
    return results;
  }

 private:
  std::span<const std::unique_ptr<Callee>> callees_;
};

}  // namespace

struct Executable::Prepared {
  plan::Plan plan;
  Dims dynamic_params;
  std::vector<std::optional<std::vector<int64_t>>> output_shapes;  ///< By port; none if it is not wanted.
};

struct Executable::Frame {
  std::vector<Data> registers;
  std::vector<int64_t> symbols;
  std::span<const OutputWish> wishes;  ///< Only if the plan takes care of them.
};

Executable::Executable(Graph graph, compile::DimBounds bounds, Engine& engine, Role role, bool cautious)
    : engine_(engine),
      role_(role),
      id_(engine.executables++),
      program_(compile::compile(graph, bounds,
                                {.pool = engine.pool.get(),
                                 .deterministic = engine.deterministic,
                                 .cautious = cautious,
                                 .detaches_outputs = role == Role::model})) {
  if (!program_.assumptions.empty()) {
    source_ = std::move(graph);
    bounds_ = std::move(bounds);
  }
  for (Stage& stage : program_.stages) {
    callees_.emplace_back();
    if (!stage.dynamic) continue;
    for (compile::Subgraph& subgraph : stage.dynamic->subgraphs) {
      callees_.back().push_back(std::make_unique<Callee>(std::move(subgraph), engine));
    }
  }
}

Executable::~Executable() = default;

const Executable& Executable::cautious() const {
  const std::lock_guard lock(cautious_mutex_);
  if (!cautious_) cautious_ = std::make_unique<Executable>(source_, bounds_, engine_, role_, true);
  return *cautious_;
}

bool Executable::plans_wishes() const {
  return role_ == Role::model && program_.stages.size() == 1 && !program_.stages[0].dynamic;
}

std::optional<std::vector<int64_t>> Executable::evaluate(size_t stage, DimSpan symbols) const {
  const sym::Tape& tape = program_.stages[stage].tape;
  std::vector<int64_t> slots(tape.slot_count());
  tape.evaluate(symbols, slots);
  const auto is_broken = [&](compile::Slot slot) { return slots[slot] != 1; };
  if (stage == 0 && std::any_of(program_.assumptions.begin(), program_.assumptions.end(), is_broken))
    return std::nullopt;
  check_rules(program_, program_.stages[stage], symbols, slots);
  return slots;
}

std::vector<plan::OutputRequest> Executable::requests_for(DimSpan slots,
                                                          std::span<const OutputWish> wishes) const {
  const Segment& segment = program_.stages[0].segment;
  std::vector<plan::OutputRequest> requests(wishes.size());
  // A model of one segment has one output port for each of its outputs, in order.
  for (size_t port = 0; port < wishes.size(); ++port) {
    requests[port].wanted = wishes[port].wanted;
    if (!wishes[port].region) continue;
    const Dims shape = plan::slot_values(segment.values[segment.outputs[port].value].dims, slots);
    requests[port].region = resolve_region(program_.outputs[port].name, *wishes[port].region, shape);
  }
  return requests;
}

std::shared_ptr<const Executable::Prepared> Executable::prepare(size_t index, const Frame& frame) const {
  const Stage& stage = program_.stages[index];
  const Segment& segment = stage.segment;
  Key key;
  key.add(id_);
  key.add(static_cast<int64_t>(index));
  key.add_list(DimSpan(frame.symbols).first(program_.symbols->input_count()));
  for (const sym::SymbolId id : stage.symbols) key.add(frame.symbols[id]);
  for (const Segment::Port& port : segment.inputs) {
    key.add_list(frame.registers[port.where].tensor.shape());
    key.add_list(frame.registers[port.where].tensor.strides());
  }
  for (const OutputWish& wish : frame.wishes) {
    key.add(!wish.wanted ? -2 : wish.region ? std::ssize(*wish.region) : -1);
    if (!wish.wanted || !wish.region) continue;
    for (const Slice& slice : *wish.region) key.add_list(Dims{slice.begin, slice.end});
  }
  if (const std::shared_ptr<const void> hit = engine_.cache.find(key))
    return std::static_pointer_cast<const Prepared>(hit);

  const std::optional<std::vector<int64_t>> slots = evaluate(index, frame.symbols);
  if (!slots) return nullptr;
  std::vector<Dims> strides;
  for (const Segment::Port& port : segment.inputs) {
    const Tensor& tensor = frame.registers[port.where].tensor;
    const Segment::Value& value = segment.values[port.value];
    LAMINA_ASSERT(tensor.dtype() == value.dtype &&
                  tensor.shape() == to_vector(plan::slot_values(value.dims, *slots)));
    strides.emplace_back(DimSpan(tensor.strides()));
  }
  const std::vector<plan::OutputRequest> requests = requests_for(*slots, frame.wishes);
  auto prepared = std::make_shared<Prepared>();
  prepared->plan = plan::make_plan(segment, {*slots, strides, requests}, engine_.pool->threads());
  for (size_t port = 0; port < segment.outputs.size(); ++port) {
    auto& shape = prepared->output_shapes.emplace_back();
    if (requests.empty() || (requests[port].wanted && !requests[port].region)) {
      shape = to_vector(plan::slot_values(segment.values[segment.outputs[port].value].dims, *slots));
    } else if (requests[port].wanted) {
      shape = to_vector(extents(*requests[port].region));
    }
  }
  if (stage.dynamic) prepared->dynamic_params = plan::slot_values(stage.dynamic->params, *slots);
  engine_.cache.insert(key, prepared, prepared->plan.bytes());
  return prepared;
}

void Executable::run_segment(const Segment& segment, const Prepared& prepared, Frame& frame) const {
  const Arenas::Lease arena(engine_.arenas, prepared.plan.arena_bytes);
  SmallVector<std::byte*, 32> bases{nullptr, arena.data()};
  for (const Segment::Port& port : segment.inputs)
    bases.push_back(frame.registers[port.where].tensor.data<std::byte>());
  for (size_t port = 0; port < segment.outputs.size(); ++port) {
    Tensor& tensor = frame.registers[segment.outputs[port].where].tensor;
    if (const auto& shape = prepared.output_shapes[port])
      tensor = Tensor(segment.values[segment.outputs[port].value].dtype, *shape);
    bases.push_back(tensor.data<std::byte>());
  }
  execute(prepared.plan, bases, *engine_.pool);
}

void Executable::run_dynamic(size_t stage, DimSpan params, Frame& frame) const {
  const compile::DynamicNode& node = *program_.stages[stage].dynamic;
  std::vector<Data> inputs;
  inputs.reserve(node.inputs.size());
  for (const compile::Register where : node.inputs)
    inputs.push_back(where == kNoRegister ? Data() : row_major(frame.registers[where]));
  std::vector<Data> outputs(node.outputs.size());
  Callees callees(callees_[stage]);
  try {
    node.op->run({inputs, outputs, params, callees});
  } catch (const Error&) {
    if (node.label.empty()) throw;
    rethrow_with_context(node.label);
  }
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (node.outputs[index] != kNoRegister) frame.registers[node.outputs[index]] = std::move(outputs[index]);
  }
}

std::vector<Data> Executable::run(std::span<const Data> inputs, std::span<const OutputWish> wishes) const {
  Frame frame{{inputs.begin(), inputs.end()},
              std::vector<int64_t>(program_.symbols->size(), sym::Tape::kInvalid)};
  if (plans_wishes()) frame.wishes = wishes;
  for (size_t index = 0; index < inputs.size(); ++index) {
    bind_input(program_, index, inputs[index], frame.symbols);
    if (!is_aligned(inputs[index].tensor)) frame.registers[index] = row_major(inputs[index]);
  }
  frame.registers.resize(program_.register_count);
  for (const auto& [where, constant] : program_.constants) frame.registers[where].tensor = constant;

  for (size_t index = 0; index < program_.stages.size(); ++index) {
    const Stage& stage = program_.stages[index];
    for (const Stage::Binding& binding : stage.bindings) {
      frame.symbols[binding.symbol] = read_symbol(binding, frame.registers[binding.where]);
    }
    const std::shared_ptr<const Prepared> prepared = prepare(index, frame);
    if (!prepared) return cautious().run(inputs, wishes);
    run_segment(stage.segment, *prepared, frame);
    if (stage.dynamic) run_dynamic(index, prepared->dynamic_params, frame);
    for (const compile::Register where : stage.released) frame.registers[where] = {};
  }

  std::vector<Data> results(program_.outputs.size());
  for (size_t index = 0; index < results.size(); ++index) {
    if (!wishes.empty() && !wishes[index].wanted) continue;
    results[index] = frame.registers[program_.outputs[index].where];
    if (wishes.empty() || !wishes[index].region || plans_wishes()) continue;
    const Tensor& whole = results[index].tensor;
    if (!whole)
      fail<InputError>("output '{}' is not a tensor, so it has no regions", program_.outputs[index].name);
    results[index].tensor =
        crop(whole, resolve_region(program_.outputs[index].name, *wishes[index].region, whole.shape()));
  }
  return results;
}

std::vector<Box> Executable::input_regions(std::vector<int64_t> symbols,
                                           std::span<const OutputWish> wishes) const {
  const bool follows_from_sizes = plans_wishes() && program_.stages[0].bindings.empty();
  std::vector<Box> regions;
  for (const compile::InputSpec& input : program_.signature.inputs) {
    if (!input.declared.shape || input.declared.is_sequence || input.declared.is_optional) {
      fail<UnsupportedError>("input '{}' has no known shape, so it has no regions", input.name);
    }
    Box& box = regions.emplace_back();
    // When a size depends on data, any element may matter.
    for (const auto& [size, symbol] : input.axes)
      box.push_back({0, follows_from_sizes ? 0 : symbol >= 0 ? symbols[symbol] : size});
  }
  if (!follows_from_sizes) return regions;

  symbols.resize(program_.symbols->size(), sym::Tape::kInvalid);
  const std::optional<std::vector<int64_t>> slots = evaluate(0, symbols);
  if (!slots) return cautious().input_regions(symbols, wishes);
  const Segment& segment = program_.stages[0].segment;
  const plan::Flow flow = plan::make_flow(segment, {*slots, {}, requests_for(*slots, wishes)});
  const plan::Boxes boxes = plan::needed_regions(flow);
  for (size_t port = 0; port < segment.inputs.size(); ++port) {
    if (boxes.has(flow.inputs[port])) regions[segment.inputs[port].where] = Box(boxes[flow.inputs[port]]);
  }
  return regions;
}

Box resolve_region(const std::string& name, std::span<const Slice> slices, DimSpan shape) {
  if (slices.size() > shape.size()) {
    fail<InputError>("the region of '{}' has {} axes, but its shape is {}", name, slices.size(),
                     list_text(shape));
  }
  Box box = whole_box(shape);
  for (size_t axis = 0; axis < slices.size(); ++axis) {
    const auto place = [&](int64_t end) {
      return std::clamp<int64_t>(end < 0 ? end + shape[axis] : end, 0, shape[axis]);
    };
    box[axis] = {place(slices[axis].begin), std::max(place(slices[axis].begin), place(slices[axis].end))};
  }
  return box;
}

}  // namespace lamina::runtime
