// Runs an executable stage by stage, for graphs whose sizes or branches depend on data.

#include "kernels/copy.h"
#include "ops/random/occasion.h"
#include "runtime/budget.h"
#include "runtime/call_key.h"
#include "runtime/callee.h"
#include "runtime/inputs.h"

namespace lamina::runtime {
namespace {

using compile::kNoRegister;
using compile::Segment;
using compile::Stage;

struct PreparedStage : Cached {
  plan::Plan plan;
  int64_t held_bytes = 0;
  Dims dynamic_params;
  std::vector<std::vector<int64_t>> output_shapes;  ///< By port.
};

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

class Callees final : public ops::Subgraphs {
 public:
  Callees(std::span<const std::unique_ptr<Callee>> callees, const CallState& state)
      : callees_(callees), state_(state) {}

  std::vector<Data> call(size_t index, std::span<const Data> arguments) override {
    if (state_.watchers.progress != nullptr)
      (*state_.watchers.progress)(0);  // Even a loop with an empty body can be stopped.
    CallState state = state_;
    state.repetition = ops::nested_repetition(state_.repetition, calls_++);
    std::vector<Data> results = callees_[index]->call(arguments, state);
    for (Data& result : results) result = row_major(result);
    return results;
  }

 private:
  std::span<const std::unique_ptr<Callee>> callees_;
  const CallState& state_;
  std::uint64_t calls_ = 0;
};

}  // namespace

/// One call.
class Executable::Frame {
 public:
  Frame(const Executable& owner, std::span<const Data> inputs, const CallState& state)
      : owner_(owner),
        program_(owner.program_),
        engine_(owner.engine_),
        state_(state),
        inputs_(inputs),
        registers_(program_.register_count),
        symbols_(bind_inputs(program_, inputs)) {
    for (size_t index = 0; index < inputs.size(); ++index)
      registers_[index] = is_aligned(inputs[index].tensor) ? inputs[index] : row_major(inputs[index]);
    for (const auto& [where, constant] : program_.constants) registers_[where].tensor = constant;
  }

  std::vector<Data> run() {
    for (size_t index = 0; index < program_.stages.size(); ++index) {
      const Stage& stage = program_.stages[index];
      read_symbols(stage, registers_, symbols_);
      const Ref<PreparedStage> prepared = prepare(index);
      if (!prepared) return owner_.with(kCautious).run(inputs_, state_);
      run_segment(index, *prepared);
      if (stage.dynamic) run_dynamic(index, prepared->dynamic_params);
      for (const compile::Register where : stage.released) store(where, {});
    }
    std::vector<Data> results;
    results.reserve(program_.outputs.size());
    for (const compile::Program::Output& output : program_.outputs)
      results.push_back(registers_[output.where]);
    return results;
  }

 private:
  bool is_working(compile::Register where) const {
    return where != kNoRegister && owner_.is_working_memory(where, state_);
  }

  Watchers watchers_with(const Progress& progress) const {
    return {state_.watchers.progress != nullptr ? &progress : nullptr, state_.watchers.trace};
  }

  void report_progress(size_t stage, double done) const {
    (*state_.watchers.progress)((static_cast<double>(stage) + done) /
                                static_cast<double>(program_.stages.size()));
  }

  int64_t held_bytes() const { return state_.held_bytes + working_bytes_; }

  void store(compile::Register where, Data data) {
    if (engine_.budget && is_working(where)) working_bytes_ += bytes_of(data) - bytes_of(registers_[where]);
    registers_[where] = std::move(data);
  }

  /// Null if the sizes break an assumption.
  Ref<PreparedStage> prepare(size_t index) const {
    const Stage& stage = program_.stages[index];
    Key key;
    add_settings(key, engine_);
    key.add(Key::Tag::stage, static_cast<std::int32_t>(index));
    key.add(owner_.id_);
    key.add_list(DimSpan(symbols_).first(program_.symbols->input_count()));
    for (const sym::SymbolId id : stage.symbols) key.add(symbols_[id]);
    for (const Segment::Port& port : stage.segment.inputs) {
      key.add_list(registers_[port.where].tensor.shape());
      key.add_list(registers_[port.where].tensor.strides());
    }
    const int64_t held = held_bytes();
    key.add(held);
    key.add(state_.outputs_are_final ? 1 : 0);
    if (Ref<PreparedStage> hit = engine_.cache.find<PreparedStage>(key)) return hit;

    const std::optional<std::vector<int64_t>> slots = owner_.evaluate(index, symbols_);
    if (!slots) return nullptr;
    Ref<PreparedStage> prepared = plan_stage(index, *slots, held);
    engine_.cache.insert(key, prepared, prepared->plan.bytes());
    return prepared;
  }

  Ref<PreparedStage> plan_stage(size_t index, DimSpan slots, int64_t held) const {
    const Stage& stage = program_.stages[index];
    const Segment& segment = stage.segment;
    auto prepared = std::make_unique<PreparedStage>();
    prepared->held_bytes = held;
    int64_t output_bytes = 0;
    for (const Segment::Port& port : segment.outputs) {
      prepared->output_shapes.push_back(to_vector(port_shape(segment, port, slots)));
      const int64_t bytes = byte_size(segment.values[port.value].dtype, prepared->output_shapes.back());
      output_bytes = checked_add(output_bytes, bytes);
      if (is_working(port.where)) prepared->held_bytes = checked_add(prepared->held_bytes, bytes);
    }
    require_room_for_results(output_bytes, engine_);
    const std::vector<Dims> strides = port_strides(segment, slots, registers_);
    const auto report = [&](double done) { report_progress(index, done); };
    const Progress progress = report;
    const Surroundings around{prepared->held_bytes, output_bytes, watchers_with(progress).progress};
    prepared->plan = plan::Plan(schedule_within_budget(segment, {slots, strides, {}}, engine_, around),
                                engine_.pool->threads());
    if (stage.dynamic) prepared->dynamic_params = plan::slot_values(stage.dynamic->params, slots);
    return prepared.release();
  }

  void run_segment(size_t stage, const PreparedStage& prepared) {
    const Segment& segment = program_.stages[stage].segment;
    const Arenas::Lease arena(engine_.arenas, prepared.plan.arena_bytes(),
                              engine_.budget ? *engine_.budget - prepared.held_bytes : INT64_MAX);
    SmallVector<std::byte*, 32> bases{nullptr, arena.data()};
    for (const Segment::Port& port : segment.inputs)
      bases.push_back(registers_[port.where].tensor.data<std::byte>());
    for (size_t port = 0; port < segment.outputs.size(); ++port) {
      Tensor tensor = engine_.output_blocks->make(segment.values[segment.outputs[port].value].dtype,
                                                  prepared.output_shapes[port]);
      bases.push_back(tensor.data<std::byte>());
      store(segment.outputs[port].where, {std::move(tensor)});
    }
    const auto report = [&](double done) { report_progress(stage, done); };
    const Progress progress = report;
    execute(prepared.plan, bases, *engine_.pool, watchers_with(progress), state_.repetition);
  }

  void run_dynamic(size_t stage, DimSpan params) {
    const compile::DynamicNode& node = *program_.stages[stage].dynamic;
    std::vector<Data> inputs;
    inputs.reserve(node.inputs.size());
    for (const compile::Register where : node.inputs)
      inputs.push_back(where == kNoRegister ? Data() : row_major(registers_[where]));
    std::vector<Data> outputs(node.outputs.size());
    // How much of a dynamic node's work is done cannot be told.
    const auto report = [&](double /*done*/) {
      (*state_.watchers.progress)(static_cast<double>(stage + 1) /
                                  static_cast<double>(program_.stages.size() + 1));
    };
    const Progress progress = report;
    CallState state{held_bytes(), true, watchers_with(progress), state_.repetition};
    int64_t needed = state.held_bytes;
    for (size_t index = 0; index < node.outputs.size(); ++index) {
      if (!is_working(node.outputs[index])) continue;
      state.outputs_are_final = false;
      if (engine_.budget) needed = checked_add(needed, params.last(node.outputs.size())[index]);
    }
    if (engine_.budget && needed > *engine_.budget)
      throw refusal_of_results(node.label, *engine_.budget, needed);
    Callees callees(owner_.callees_[stage], state);
    // The kernels of a subgraph are traced one by one.
    plan::Trace* trace = node.subgraphs.empty() ? state_.watchers.trace : nullptr;
    const double begin = trace != nullptr ? trace->now() : 0;
    try {
      node.op->run({inputs, outputs, params.first(params.size() - outputs.size()), callees});
    } catch (const Error&) {
      if (node.label.empty()) throw;
      rethrow_with_context(node.label);
    }
    if (trace != nullptr) {
      const double end = trace->now();
      trace->steps.push_back(
          {node.label.substr(0, node.label.find(' ')), node.label, 0, 0, begin, end, {{0, begin, end}}});
    }
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (node.outputs[index] != kNoRegister) store(node.outputs[index], std::move(outputs[index]));
    }
  }

  const Executable& owner_;
  const compile::Program& program_;
  Engine& engine_;
  const CallState& state_;
  std::span<const Data> inputs_;
  std::vector<Data> registers_;
  std::vector<int64_t> symbols_;
  int64_t working_bytes_ = 0;  ///< In the registers. Counted only under a budget.
};

std::vector<Data> Executable::run(std::span<const Data> inputs, const CallState& state) const {
  return or_frugally([&](const Executable& flavor) { return Frame(flavor, inputs, state).run(); });
}

}  // namespace lamina::runtime
