#include "api/sizes.h"

#include <utility>

#include "runtime/inputs.h"
#include "symbolic/solve.h"

namespace lamina::api {
namespace {

using compile::Program;
constexpr int64_t kUnknown = sym::Tape::kInvalid;
constexpr int64_t kFarSize = int64_t{1} << 24;

report::Port port_of(const std::string& name, DType dtype, const Dims& shape) {
  if (std::any_of(shape.begin(), shape.end(), [](int64_t size) { return size < 0; })) return {name, dtype};
  return {name, dtype, shape, whole_box(shape)};
}

/// Whether the program's types are those of a call at these sizes. Throws InputError for a broken rule.
bool types_hold(const Program& program, DimSpan symbols) {
  for (size_t stage = 0; stage < program.stages.size() && program.stages[stage].symbols.empty(); ++stage) {
    if (!runtime::evaluate_stage(program, stage, symbols)) return false;
  }
  return true;
}

/// Whether an input that something reads has this dim.
bool is_needed(const Program& program, sym::SymbolId dim) {
  for (const compile::InputSpec& input : program.signature.inputs) {
    for (const compile::InputSpec::Axis& axis : input.axes) {
      if (input.is_needed && axis.symbol == dim) return true;
    }
  }
  return false;
}

}  // namespace

sym::SymbolId find_dim(const Program& program, const std::string& name) {
  const compile::Symbols& symbols = *program.symbols;
  for (sym::SymbolId id = 0; id < symbols.input_count(); ++id) {
    if (symbols.name(id) == name || symbols[id].source_name == name) return id;
  }
  compile::refuse_dim_name(name, symbols);
}

Sizes::Sizes(const Program& program) : program_(program), symbols_(program.symbols->size(), kUnknown) {}

Sizes::Sizes(const Program& program, const DimValues& dims) : Sizes(program) {
  std::vector<std::string> missing;
  for (const sym::SymbolId id : fill(dims)) missing.push_back(program.symbols->name(id));
  if (missing.empty()) return;
  fail<InputError>("these dims need a size: {}; add --dim {}=SIZE, or give them in `dims`", join(missing),
                   join(missing, "=SIZE --dim "));
}

std::vector<sym::SymbolId> Sizes::open_dims(const Program& program, const DimValues& dims) {
  return Sizes(program).fill(dims);
}

std::vector<sym::SymbolId> Sizes::fill(const DimValues& dims) {
  const Program& program = program_;
  for (const auto& [name, size] : dims) {
    const sym::SymbolId id = find_dim(program, name);
    runtime::check_bounds(program, id, size);
    symbols_[id] = size;
  }
  for (sym::SymbolId id = 0; id < program.symbols->input_count(); ++id) {
    const sym::Range range = program.input_ranges[id];
    if (symbols_[id] == kUnknown && (range.min == range.max || !is_needed(program, id)))
      symbols_[id] = range.min;
  }
  for (const Expr rule : program.plain_rules) rules_.push_back(tape_.add(rule));
  find_equations();
  derive();

  std::vector<sym::SymbolId> open;
  for (sym::SymbolId id = 0; id < program.symbols->input_count(); ++id) {
    if (symbols_[id] == kUnknown) open.push_back(id);
  }
  return open;
}

void Sizes::set(sym::SymbolId id, int64_t size) {
  symbols_[id] = size;
  derive();
}

void Sizes::find_equations() {
  std::vector<bool> is_known;
  for (const int64_t value : symbols_) is_known.push_back(value != kUnknown);
  for (bool found = true; std::exchange(found, false);) {
    for (const Expr rule : program_.plain_rules) {
      const std::optional<Expr> zero = sym::zero_side(rule);
      if (!zero) continue;
      std::vector<sym::SymbolId> unknowns = sym::symbols_of(rule);
      std::erase_if(unknowns, [&](sym::SymbolId id) { return is_known[id]; });
      if (unknowns.size() != 1) continue;
      equations_.push_back({unknowns[0], tape_.add(*zero)});
      is_known[unknowns[0]] = found = true;
    }
  }
}

void Sizes::derive() {
  for (const Equation& equation : equations_) {
    int64_t& size = symbols_[equation.unknown];
    const auto residual = [&](int64_t trial) {
      size = trial;
      return runtime::evaluate_tape(tape_, symbols_)[equation.zero];
    };
    // Only a line has one root: a remainder, as in `height % 4 == 0`, fixes nothing.
    const int64_t offset = residual(0);
    const int64_t next = residual(1);
    const int64_t slope = offset != kUnknown && next != kUnknown ? checked_add(next, -offset) : 0;
    const bool is_line =
        slope != 0 && residual(kFarSize) == checked_add(offset, checked_mul(slope, kFarSize));
    const int64_t root = is_line ? -offset / slope : -1;
    if (root < 0 || residual(root) != 0) size = kUnknown;
  }
  slots_ = runtime::evaluate_tape(tape_, symbols_);
}

bool Sizes::obeys_rules() const {
  for (sym::SymbolId id = 0; id < program_.symbols->input_count(); ++id) {
    if (symbols_[id] < program_.input_ranges[id].min || symbols_[id] > program_.input_ranges[id].max)
      return false;
  }
  return std::all_of(rules_.begin(), rules_.end(), [&](compile::Slot slot) { return slots_[slot] == 1; });
}

std::vector<report::Port> input_ports(const Program& program, DimSpan symbols) {
  std::vector<report::Port> ports;
  for (const compile::InputSpec& input : program.signature.inputs) {
    Dims shape;
    for (const auto& [size, symbol] : input.axes) shape.push_back(symbol >= 0 ? symbols[symbol] : size);
    const bool is_shaped = input.declared.shape && !input.declared.is_sequence;
    ports.push_back(is_shaped ? port_of(input.name, input.declared.dtype, shape)
                              : report::Port{input.name, input.declared.dtype});
  }
  return ports;
}

std::vector<report::Port> output_ports(const Program& program, DimSpan symbols,
                                       std::span<const runtime::OutputWish> wishes) {
  const bool are_typed = types_hold(program, symbols);
  std::vector<report::Port> ports;
  for (size_t index = 0; index < program.outputs.size(); ++index) {
    if (!wishes.empty() && !wishes[index].wanted) continue;
    const Type& type = program.outputs[index].type;
    report::Port& port = ports.emplace_back(report::Port{program.outputs[index].name, type.dtype});
    if (!are_typed || !type.shape || type.sequence || type.present || type.dtype == DType::undefined)
      continue;
    sym::Tape tape;
    SmallVector<compile::Slot> dims;
    for (const Expr dim : *type.shape) dims.push_back(tape.add(dim));
    const std::vector<int64_t> slots = runtime::evaluate_tape(tape, symbols);
    Dims shape;
    for (const compile::Slot slot : dims) shape.push_back(slots[slot]);
    port = port_of(port.name, port.dtype, shape);
    if (port.shape && !wishes.empty() && wishes[index].region)
      port.region = runtime::resolve_region(port.name, *wishes[index].region, shape);
  }
  return ports;
}

}  // namespace lamina::api
