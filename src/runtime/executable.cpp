#include "runtime/executable.h"

#include <numeric>

#include "kernels/copy.h"
#include "plan/regions.h"
#include "runtime/budget.h"
#include "runtime/callee.h"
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

int64_t bytes_of(const Data& data) {
  int64_t bytes = byte_size(data.tensor);
  for (size_t item = 0; data.sequence && item < data.sequence->size(); ++item)
    bytes += byte_size((*data.sequence)[item]);
  return bytes;
}

Dims port_shape(const Segment& segment, const Segment::Port& port, DimSpan slots) {
  return plan::slot_values(segment.values[port.value].dims, slots);
}

void add_wish(Key& key, const OutputWish& wish) {
  key.add(!wish.wanted ? -2 : wish.region ? std::ssize(*wish.region) : -1);
  for (size_t axis = 0; wish.wanted && wish.region && axis < wish.region->size(); ++axis) {
    key.add((*wish.region)[axis].begin);
    key.add((*wish.region)[axis].end);
  }
  key.add(wish.target ? 1 : 0);
  key.add_list(wish.target.strides());
}

class Callees final : public ops::Subgraphs {
 public:
  Callees(std::span<const std::unique_ptr<Callee>> callees, const CallState& state)
      : callees_(callees), state_(state) {}

  std::vector<Data> call(size_t index, std::span<const Data> arguments) override {
    if (state_.progress != nullptr) (*state_.progress)(0);  // Even a loop with an empty body can be stopped.
    std::vector<Data> results = callees_[index]->call(arguments, state_);
    for (Data& result : results) result = row_major(result);
    return results;
  }

 private:
  std::span<const std::unique_ptr<Callee>> callees_;
  const CallState& state_;
};

}  // namespace

struct Executable::Prepared {
  plan::Plan plan;
  int64_t held_bytes = 0;
  Dims dynamic_params;
  std::vector<std::optional<std::vector<int64_t>>> output_shapes;  ///< By port; none if it is not wanted.
};

struct Executable::Frame {
  std::vector<Data> registers;
  std::vector<int64_t> symbols;
  std::span<const OutputWish> wishes;  ///< Only if the plan takes care of them.
  const CallState& state;
};

Executable::Executable(Graph graph, compile::DimBounds bounds, Engine& engine, Role role, int flavor)
    : engine_(engine),
      role_(role),
      flavor_(flavor),
      id_(engine.executables++),
      program_(compile::compile(graph, bounds,
                                {.pool = engine.pool.get(),
                                 .deterministic = engine.deterministic,
                                 .reads_weights = engine.reads_weights,
                                 .cautious = (flavor & kCautious) != 0,
                                 .frugal = (flavor & kFrugal) != 0,
                                 .detaches_outputs = role == Role::model})) {
  if (!program_.assumptions.empty() || program_.has_frugal_form) {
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

const Executable& Executable::with(Flavor flavor) const {
  const std::lock_guard lock(flavors_mutex_);
  std::unique_ptr<Executable>& other = flavors_[flavor];
  if (!other) other = std::make_unique<Executable>(source_, bounds_, engine_, role_, flavor_ | flavor);
  return *other;
}

/// Calls `attempt(*this)`. If the budget refuses that, tries the frugal flavor; if it refuses both, reports
/// the lower floor.
template <class Attempt>
auto Executable::or_frugally(const Attempt& attempt) const {
  try {
    return attempt(*this);
  } catch (const BudgetError& usual) {
    if (!program_.has_frugal_form) throw;
    try {
      return attempt(with(kFrugal));
    } catch (const BudgetError& frugal) {
      if (frugal.minimum_bytes() < usual.minimum_bytes()) throw;
    }
    throw;
  }
}

bool Executable::is_working_memory(compile::Register where, const CallState& state) const {
  const auto is_output = [&](const compile::Program::Output& output) { return output.where == where; };
  return where >= std::ssize(program_.signature.inputs) &&
         !(state.outputs_are_final &&
           std::any_of(program_.outputs.begin(), program_.outputs.end(), is_output)) &&
         std::none_of(program_.constants.begin(), program_.constants.end(),
                      [&](const auto& constant) { return constant.first == where; });
}

int64_t Executable::held_bytes(const Frame& frame) const {
  int64_t bytes = frame.state.held_bytes;
  for (compile::Register where = 0; engine_.budget && where < program_.register_count; ++where) {
    if (!frame.registers[where].empty() && is_working_memory(where, frame.state))
      bytes += bytes_of(frame.registers[where]);
  }
  return bytes;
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
    requests[port].strides = Dims(DimSpan(wishes[port].target.strides()));
    const std::string& name = program_.outputs[port].name;
    Dims shape = port_shape(segment, segment.outputs[port], slots);
    if (wishes[port].region)
      shape = extents(requests[port].region.emplace(resolve_region(name, *wishes[port].region, shape)));
    if (wishes[port].target)
      check_target(name, wishes[port].target, segment.values[segment.outputs[port].value].dtype, shape);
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
  for (const OutputWish& wish : frame.wishes) add_wish(key, wish);
  const int64_t held = held_bytes(frame);
  key.add(held);
  key.add(frame.state.outputs_are_final ? 1 : 0);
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
  prepared->held_bytes = held;
  int64_t output_bytes = 0;
  for (size_t port = 0; port < segment.outputs.size(); ++port) {
    auto& shape = prepared->output_shapes.emplace_back();
    if (!requests.empty() && !requests[port].wanted) continue;
    const bool is_part = !requests.empty() && requests[port].region;
    shape = to_vector(is_part ? extents(*requests[port].region)
                              : port_shape(segment, segment.outputs[port], *slots));
    const int64_t bytes = byte_size(segment.values[segment.outputs[port].value].dtype, *shape);
    if (requests.empty() || !frame.wishes[port].target) output_bytes = checked_add(output_bytes, bytes);
    if (is_working_memory(segment.outputs[port].where, frame.state))
      prepared->held_bytes = checked_add(prepared->held_bytes, bytes);
  }
  prepared->plan = plan::Plan(schedule_within_budget(segment, {*slots, strides, requests}, engine_,
                                                     prepared->held_bytes, output_bytes),
                              engine_.pool->threads());
  if (stage.dynamic) prepared->dynamic_params = plan::slot_values(stage.dynamic->params, *slots);
  engine_.cache.insert(key, prepared, prepared->plan.bytes());
  return prepared;
}

void Executable::run_segment(size_t stage, const Prepared& prepared, Frame& frame) const {
  const Segment& segment = program_.stages[stage].segment;
  const Arenas::Lease arena(engine_.arenas, prepared.plan.arena_bytes(),
                            engine_.budget ? *engine_.budget - prepared.held_bytes : INT64_MAX);
  SmallVector<std::byte*, 32> bases{nullptr, arena.data()};
  for (const Segment::Port& port : segment.inputs)
    bases.push_back(frame.registers[port.where].tensor.data<std::byte>());
  for (size_t port = 0; port < segment.outputs.size(); ++port) {
    Tensor& tensor = frame.registers[segment.outputs[port].where].tensor;
    const DType dtype = segment.values[segment.outputs[port].value].dtype;
    if (!frame.wishes.empty() && frame.wishes[port].target) {
      tensor = frame.wishes[port].target;
      check_target(program_.outputs[port].name, tensor, dtype, *prepared.output_shapes[port]);
    } else if (prepared.output_shapes[port]) {
      tensor = Tensor(dtype, *prepared.output_shapes[port]);
    }
    bases.push_back(tensor.data<std::byte>());
  }
  const auto report = [&](double done) {
    (*frame.state.progress)((static_cast<double>(stage) + done) /
                            static_cast<double>(program_.stages.size()));
  };
  const Progress progress = report;
  execute(prepared.plan, bases, *engine_.pool, frame.state.progress != nullptr ? &progress : nullptr);
}

void Executable::run_dynamic(size_t stage, DimSpan params, Frame& frame) const {
  const compile::DynamicNode& node = *program_.stages[stage].dynamic;
  std::vector<Data> inputs;
  inputs.reserve(node.inputs.size());
  for (const compile::Register where : node.inputs)
    inputs.push_back(where == kNoRegister ? Data() : row_major(frame.registers[where]));
  std::vector<Data> outputs(node.outputs.size());
  // How much of a dynamic node's work is done cannot be told.
  const auto report = [&](double /*done*/) {
    (*frame.state.progress)(static_cast<double>(stage + 1) / static_cast<double>(program_.stages.size() + 1));
  };
  const Progress progress = report;
  const auto is_working = [&](compile::Register where) {
    return where != kNoRegister && is_working_memory(where, frame.state);
  };
  const CallState state{held_bytes(frame), std::none_of(node.outputs.begin(), node.outputs.end(), is_working),
                        frame.state.progress != nullptr ? &progress : nullptr};
  int64_t needed = state.held_bytes;
  for (size_t index = 0; engine_.budget && index < node.outputs.size(); ++index) {
    if (is_working(node.outputs[index]))
      needed = checked_add(needed, params.last(node.outputs.size())[index]);
  }
  if (engine_.budget && needed > *engine_.budget)
    throw refusal_of_results(node.label, *engine_.budget, needed);
  Callees callees(callees_[stage], state);
  try {
    node.op->run({inputs, outputs, params.first(params.size() - outputs.size()), callees});
  } catch (const Error&) {
    if (node.label.empty()) throw;
    rethrow_with_context(node.label);
  }
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (node.outputs[index] != kNoRegister) frame.registers[node.outputs[index]] = std::move(outputs[index]);
  }
}

std::vector<Data> Executable::run(std::span<const Data> inputs, std::span<const OutputWish> wishes,
                                  const CallState& state) const {
  return or_frugally([&](const Executable& flavor) { return flavor.run_stages(inputs, wishes, state); });
}

std::vector<Data> Executable::run_stages(std::span<const Data> inputs, std::span<const OutputWish> wishes,
                                         const CallState& state) const {
  Frame frame{{inputs.begin(), inputs.end()},
              std::vector<int64_t>(program_.symbols->size(), sym::Tape::kInvalid),
              {},
              state};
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
    if (!prepared) return with(kCautious).run(inputs, wishes, state);
    run_segment(index, *prepared, frame);
    if (stage.dynamic) run_dynamic(index, prepared->dynamic_params, frame);
    for (const compile::Register where : stage.released) frame.registers[where] = {};
  }

  std::vector<Data> results(program_.outputs.size());
  for (size_t index = 0; index < results.size(); ++index) {
    if (!wishes.empty() && !wishes[index].wanted) continue;
    results[index] = frame.registers[program_.outputs[index].where];
    if (!wishes.empty() && !plans_wishes())
      results[index] = grant(program_.outputs[index].name, results[index], wishes[index]);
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
  if (!slots) return with(kCautious).input_regions(symbols, wishes);
  const Segment& segment = program_.stages[0].segment;
  const plan::Flow flow = plan::make_flow(segment, {*slots, {}, requests_for(*slots, wishes)});
  const plan::Boxes boxes = plan::needed_regions(flow);
  for (size_t port = 0; port < segment.inputs.size(); ++port) {
    if (boxes.has(flow.inputs[port])) regions[segment.inputs[port].where] = Box(boxes[flow.inputs[port]]);
  }
  return regions;
}

plan::Forecast Executable::forecast(std::vector<int64_t> symbols, std::span<const OutputWish> wishes) const {
  return or_frugally([&](const Executable& flavor) { return flavor.forecast_stages(symbols, wishes); });
}

plan::Forecast Executable::forecast_stages(std::vector<int64_t> symbols,
                                           std::span<const OutputWish> wishes) const {
  symbols.resize(program_.symbols->size(), sym::Tape::kInvalid);
  plan::Forecast result{&program_, symbols};
  std::vector<int64_t> held(program_.register_count);
  for (size_t index = 0; index < program_.stages.size(); ++index) {
    const Stage& stage = program_.stages[index];
    result.is_complete = result.is_complete && stage.symbols.empty() && !stage.dynamic;
    if (!stage.symbols.empty()) break;
    const std::optional<std::vector<int64_t>> slots = evaluate(index, symbols);
    if (!slots) return with(kCautious).forecast(symbols, wishes);
    for (const std::span<const Segment::Port> ports :
         {std::span(stage.segment.inputs), std::span(stage.segment.outputs)}) {
      for (const Segment::Port& port : ports) {
        if (is_working_memory(port.where, {}))
          held[port.where] =
              byte_size(stage.segment.values[port.value].dtype, port_shape(stage.segment, port, *slots));
      }
    }
    const int64_t total = std::accumulate(held.begin(), held.end(), int64_t{0}, checked_add);
    const std::vector<plan::OutputRequest> requests =
        requests_for(*slots, plans_wishes() ? wishes : wishes.first(0));
    result.parts.push_back(
        {&stage, schedule_within_budget(stage.segment, {*slots, {}, requests}, engine_, total, 0), total});
    for (const compile::Register where : stage.released) held[where] = 0;
  }
  return result;
}

}  // namespace lamina::runtime
