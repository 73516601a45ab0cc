#include "runtime/inputs.h"

#include "plan/flow.h"
#include "plan/invalid_size.h"

namespace lamina::runtime {
namespace {

using compile::InputSpec;
using compile::Origin;
using compile::Program;
using sym::SymbolId;

/// How far from a bad size the nearest valid ones are looked for.
constexpr int64_t kSearchRadius = 1 << 17;

std::string declared_shape_text(const Program& program, const InputSpec& spec) {
  std::vector<std::string> dims;
  for (const InputSpec::Axis& axis : spec.axes) {
    dims.push_back(axis.symbol >= 0 ? program.symbols->name(axis.symbol)
                   : axis.size >= 0 ? std::to_string(axis.size)
                                    : "?");
  }
  return text("[{}]", join(dims));
}

/// "input 'image' has height = 100 on axis 2"
std::string describe_symbol(const Program& program, SymbolId id, int64_t value) {
  const compile::Symbol& symbol = (*program.symbols)[id];
  const std::string& name = program.symbols->name(id);
  if (id >= program.symbols->input_count()) return text("{} = {} ({})", name, value, symbol.why);
  // An input that nothing needs may not have been given.
  for (const bool is_needed : {true, false}) {
    for (const InputSpec& input : program.signature.inputs) {
      for (size_t axis = 0; input.is_needed == is_needed && axis < input.axes.size(); ++axis) {
        if (input.axes[axis].symbol == id)
          return text("input '{}' has {} = {} on axis {}", input.name, name, value, axis);
      }
    }
  }
  return text("{} = {}", name, value);
}

void bind_dim(const Program& program, const InputSpec& spec, size_t axis, int64_t size,
              std::span<int64_t> symbols) {
  const SymbolId id = spec.axes[axis].symbol;
  const std::string& name = program.symbols->name(id);
  if (symbols[id] != sym::Tape::kInvalid && symbols[id] != size) {
    fail<InputError>("input '{}' has {} = {} on axis {}, but {}; dims of one name must be equal", spec.name,
                     name, size, axis, describe_symbol(program, id, symbols[id]));
  }
  symbols[id] = size;
  check_bounds(program, id, size);
}

bool mentions(Expr rule, SymbolId id) {
  const std::vector<SymbolId> ids = sym::symbols_of(rule);
  return std::binary_search(ids.begin(), ids.end(), id);
}

/// Evaluates some rules as one.
class Conjunction {
 public:
  void add(Expr rule) { slots_.push_back(tape_.add(rule)); }

  bool holds(DimSpan symbols) {
    values_.resize(tape_.slot_count());
    tape_.evaluate(symbols, values_);
    return std::all_of(slots_.begin(), slots_.end(),
                       [&](sym::Tape::Slot slot) { return values_[slot] == 1; });
  }

 private:
  sym::Tape tape_;
  std::vector<sym::Tape::Slot> slots_;
  std::vector<int64_t> values_;
};

/// The valid sizes just below and just above, with all other dims as they are.
std::vector<std::string> nearest_sizes(const Program& program, SymbolId id, DimSpan symbols) {
  Conjunction rules;
  for (const Expr rule : program.plain_rules) {
    if (mentions(rule, id)) rules.add(rule);
  }
  const sym::Range range = program.input_ranges[id];
  std::vector<int64_t> trial(symbols.begin(), symbols.end());
  std::vector<std::string> found;
  for (const int64_t step : {-1, 1}) {
    trial[id] = step < 0 ? std::min(symbols[id] - 1, range.max) : std::max(symbols[id] + 1, range.min);
    for (int64_t tries = 0; tries < kSearchRadius && trial[id] >= range.min && trial[id] <= range.max;
         ++tries) {
      if (rules.holds(trial)) {
        // Where an assumption is broken, this program's rules may not be all there are.
        if (!breaks_assumption(program, evaluate_tape(program.stages[0].tape, trial)))
          found.push_back(std::to_string(trial[id]));
        break;
      }
      trial[id] += step;
    }
  }
  return found;
}

/// The rule as `lamina shapes` states it, if a broken one is about the same dims.
Expr plain_form(const Program& program, Expr broken, DimSpan symbols) {
  const std::vector<SymbolId> ids = sym::symbols_of(broken);
  for (const Expr rule : program.plain_rules) {
    const std::vector<SymbolId> own = sym::symbols_of(rule);
    Conjunction alone;
    alone.add(rule);
    if (std::includes(ids.begin(), ids.end(), own.begin(), own.end()) && !alone.holds(symbols)) return rule;
  }
  return broken;
}

[[noreturn]] void refuse(const Program& program, const compile::Rule& broken, DimSpan symbols) {
  const Expr rule = plain_form(program, broken.condition, symbols);
  std::vector<std::string> facts;
  std::vector<std::string> advice;
  for (const SymbolId id : sym::symbols_of(rule)) {
    facts.push_back(describe_symbol(program, id, symbols[id]));
    if (!program.symbols->is_from_input_sizes(rule)) continue;
    const std::vector<std::string> sizes = nearest_sizes(program, id, symbols);
    if (!sizes.empty()) advice.push_back(text("{} = {}", program.symbols->name(id), join(sizes, " or ")));
  }
  fail<InputError>("{}, but the model needs {} (at {}: {}){}", join(facts, " and "), sym::to_string(rule),
                   broken.node, broken.why,
                   advice.empty() ? "" : text(". Nearest valid sizes: {}", join(advice, ", or ")));
}

void bind_input(const Program& program, size_t input, const Data& data, std::span<int64_t> symbols) {
  const InputSpec& spec = program.signature.inputs[input];
  const DeclaredType& declared = spec.declared;
  const bool takes_anything = declared.dtype == DType::undefined && !declared.shape && !declared.is_sequence;
  if (takes_anything || (data.empty() && (declared.is_optional || !spec.is_needed))) return;
  if (data.empty() || declared.is_sequence != (data.sequence != nullptr)) {
    fail<InputError>("input '{}' must be {}", spec.name,
                     declared.is_sequence ? "a sequence of tensors" : "a tensor");
  }
  for (const Tensor& tensor :
       data.sequence ? std::span<const Tensor>(*data.sequence) : std::span(&data.tensor, 1)) {
    bind_tensor(program, input, tensor.dtype(), tensor.shape(), symbols);
  }
}

int64_t read_symbol(const compile::Stage::Binding& binding, const Data& data) {
  switch (binding.kind) {
    case Origin::Kind::presence: return data.empty() ? 0 : 1;
    case Origin::Kind::length: return data.sequence ? std::ssize(*data.sequence) : 0;
    // The lowest integer is the tape's mark for "unknown". As a size or a bound, its neighbour means the
    // same.
    case Origin::Kind::element: return std::max(to_ints(data.tensor).at(binding.index), -INT64_MAX);
    default: return data.tensor.shape().at(binding.index);
  }
}

}  // namespace

void check_bounds(const Program& program, SymbolId id, int64_t size) {
  const sym::Range range = (*program.symbols)[id].declared;
  if (size >= range.min && size <= range.max) return;
  const std::string& name = program.symbols->name(id);
  const std::string allowed = range.min == range.max ? text("{} == {}", name, range.min)
                              : size < range.min     ? text("{} >= {}", name, range.min)
                                                     : text("{} <= {}", name, range.max);
  fail<InputError>("{}, but the model was loaded for {}", describe_symbol(program, id, size), allowed);
}

void bind_tensor(const Program& program, size_t input, DType dtype, DimSpan shape,
                 std::span<int64_t> symbols) {
  const InputSpec& spec = program.signature.inputs[input];
  if (spec.declared.dtype != DType::undefined && dtype != spec.declared.dtype) {
    fail<InputError>("input '{0}' is {1}, but the model takes {2}; convert it with .astype('{2}')", spec.name,
                     name_of(dtype), name_of(spec.declared.dtype));
  }
  if (!spec.declared.shape) return;
  if (shape.size() != spec.axes.size()) {
    fail<InputError>("input '{}' has rank {} (shape {}), but the model takes rank {}: {}", spec.name,
                     shape.size(), list_text(shape), spec.axes.size(), declared_shape_text(program, spec));
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (spec.axes[axis].symbol >= 0) {
      bind_dim(program, spec, axis, shape[axis], symbols);
    } else if (spec.axes[axis].size >= 0 && spec.axes[axis].size != shape[axis]) {
      fail<InputError>("input '{}' has size {} on axis {} (shape {}), but the model takes {}: {}", spec.name,
                       shape[axis], axis, list_text(shape), spec.axes[axis].size,
                       declared_shape_text(program, spec));
    }
  }
}

std::vector<int64_t> bind_inputs(const Program& program, std::span<const Data> inputs) {
  std::vector<int64_t> symbols(program.symbols->size(), sym::Tape::kInvalid);
  // Messages name a needed input as the source of a dim, so those come first.
  for (const bool is_needed : {true, false}) {
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (program.signature.inputs[index].is_needed == is_needed)
        bind_input(program, index, inputs[index], symbols);
    }
  }
  return symbols;
}

void read_symbols(const compile::Stage& stage, std::span<const Data> registers, std::span<int64_t> symbols) {
  for (const compile::Stage::Binding& binding : stage.bindings)
    symbols[binding.symbol] = read_symbol(binding, registers[binding.where]);
}

std::vector<int64_t> evaluate_tape(const sym::Tape& tape, DimSpan symbols) {
  std::vector<int64_t> slots(tape.slot_count());
  tape.evaluate(symbols, slots);
  return slots;
}

std::optional<std::vector<int64_t>> evaluate_stage(const Program& program, size_t stage, DimSpan symbols) {
  std::vector<int64_t> slots = evaluate_tape(program.stages[stage].tape, symbols);
  const auto is_broken = [&](compile::Slot slot) { return slots[slot] != 1; };
  if (std::ranges::any_of(program.stages[stage].assumptions, is_broken)) return std::nullopt;
  check_rules(program, program.stages[stage], symbols, slots);
  return slots;
}

bool breaks_assumption(const Program& program, DimSpan slots) {
  return std::ranges::any_of(program.stages[0].assumptions,
                             [&](compile::Slot slot) { return slots[slot] == 0; });
}

std::vector<Dims> port_strides(const compile::Segment& segment, DimSpan slots,
                               std::span<const Data> registers) {
  std::vector<Dims> strides;
  strides.reserve(segment.inputs.size());
  for (const compile::Segment::Port& port : segment.inputs) {
    const Tensor& tensor = registers[port.where].tensor;
    const compile::Segment::Value& value = segment.values[port.value];
    LAMINA_ASSERT(tensor.dtype() == value.dtype &&
                  tensor.shape() == to_vector(plan::slot_values(value.dims, slots)));
    strides.emplace_back(DimSpan(tensor.strides()));
  }
  return strides;
}

void check_rules(const Program& program, const compile::Stage& stage, DimSpan symbols, DimSpan slots) {
  for (const compile::Stage::Check& check : stage.checks) {
    if (slots[check.slot] == sym::Tape::kInvalid) throw plan::InvalidSize();
    if (slots[check.slot] == 0) refuse(program, check.rule, symbols);
  }
}

}  // namespace lamina::runtime
