#include "compile/stages.h"

#include <set>
#include <unordered_map>

#include "graph/prune.h"
#include "kernels/copy.h"

namespace lamina::compile {
namespace {

bool is_dynamic(const NodeFacts& facts) {
  return dynamic_cast<const ops::DynamicOperator*>(facts.op.get()) != nullptr;
}

/// The symbols, other than the inputs' dims, that planning a node needs.
std::vector<SymbolId> late_symbols(const Draft& draft, size_t index, const Symbols& symbols) {
  std::vector<SymbolId> late;
  const auto note = [&](Expr expr) {
    if (symbols.is_from_input_sizes(expr)) return;
    for (const SymbolId id : sym::symbols_of(expr)) {
      if (id >= symbols.input_count()) late.push_back(id);
    }
  };
  std::for_each(draft.facts[index].params.begin(), draft.facts[index].params.end(), note);
  if (is_dynamic(draft.facts[index])) return late;
  const Node& node = draft.graph.nodes[index];
  for (const ValueIds& values : {node.inputs, node.outputs}) {
    for (const ValueId value : values) {
      if (value != kNoValue)
        std::for_each(draft.types[value].shape->begin(), draft.types[value].shape->end(), note);
    }
  }
  return late;
}

bool can_be_checked(std::span<const SymbolId> ids, const Symbols& symbols) {
  return std::all_of(ids.begin(), ids.end(),
                     [&](SymbolId id) { return symbols[id].origin.value != kNoValue; });
}

class StageCutter {
 public:
  StageCutter(Draft& draft, Program& program)
      : draft_(draft),
        program_(program),
        symbols_(*program.symbols),
        ready_(draft.types.size(), 0),
        registers_(draft.types.size(), kNoRegister),
        planned_at_(draft.types.size(), {0, kNoValue}),
        is_bound_(static_cast<size_t>(symbols_.size())) {
    for (const ValueId input : draft.graph.inputs) {
      const Register where = new_register();
      if (!draft.types[input].constant) registers_[input] = where;
    }
    stage(0);
  }

  void add_node(size_t index, int64_t packed_bytes, const std::vector<Guard>& guards) {
    for (const SymbolId id : late_symbols(draft_, index, symbols_)) current_ = std::max(current_, bind(id));
    const Node& node = draft_.graph.nodes[index];
    for (const ValueId output : node.outputs) {
      if (output != kNoValue) ready_[output] = current_ + 1;
    }
    if (is_dynamic(draft_.facts[index])) {
      add_dynamic(node, draft_.facts[index], guards);
      ++current_;
    } else {
      add_planned(node, draft_.facts[index], packed_bytes);
    }
  }

  void add_rule(const Rule& rule) {
    if (!can_be_checked(sym::symbols_of(rule.condition), symbols_)) return;
    const auto [first, slot] = earliest_slot(rule.condition);
    stage(first).checks.push_back({slot, rule});
  }

  void add_assumption(Expr condition) {
    const auto [first, slot] = earliest_slot(condition);
    stage(first).assumptions.push_back(slot);
  }

  void finish() {
    for (size_t index = 0; index < draft_.graph.outputs.size(); ++index) {
      const ValueId value = draft_.graph.outputs[index];
      program_.outputs[index].where = register_of(value, kForever);
    }
    for (Register where = 0; where < program_.register_count; ++where) {
      if (last_use_[where] < program_.stages.size())
        program_.stages[last_use_[where]].released.push_back(where);
    }
    for (size_t index = 0; index < program_.stages.size(); ++index) {
      program_.stages[index].symbols.assign(read_[index].begin(), read_[index].end());
    }
  }

 private:
  static constexpr size_t kForever = SIZE_MAX;

  Stage& stage(size_t index) {
    if (index >= program_.stages.size()) {
      program_.stages.resize(index + 1);
      read_.resize(index + 1);
      local_.resize(index + 1);
    }
    return program_.stages[index];
  }

  Slot slot_of(size_t index, Expr expr) {
    Stage& owner = stage(index);
    if (!symbols_.is_from_input_sizes(expr)) {
      for (const SymbolId id : sym::symbols_of(expr)) {
        if (id >= symbols_.input_count()) read_[index].insert(id);
      }
    }
    return owner.tape.add(expr);
  }

  std::pair<size_t, Slot> earliest_slot(Expr expr) {
    size_t first = 0;
    for (const SymbolId id : sym::symbols_of(expr)) first = std::max(first, bind(id));
    return {first, slot_of(first, expr)};
  }

  /// Returns the first stage in which the symbol is known.
  size_t bind(SymbolId id) {
    if (id < symbols_.input_count()) return 0;
    const Origin& origin = symbols_[id].origin;
    LAMINA_ASSERT(origin.value != kNoValue);
    const size_t first = ready_[origin.value];
    if (!is_bound_[id]) {
      const Register where = register_of(origin.value, first);
      stage(first).bindings.push_back({id, origin.kind, where, origin.index});
      is_bound_[id] = true;
    }
    return first;
  }

  Register new_register() {
    last_use_.push_back(0);
    return program_.register_count++;
  }

  Register register_of(ValueId value, size_t used_in) {
    Register& where = registers_[value];
    if (where == kNoRegister) {
      where = new_register();
      if (const Tensor& constant = draft_.types[value].constant) {
        program_.constants.emplace_back(where, kernels::contiguous(constant));
      } else if (const auto [producer, local] = planned_at_[value]; local != kNoValue) {
        stage(producer).segment.outputs.push_back({local, where});
      }
    }
    last_use_[where] = std::max(last_use_[where], used_in);
    return where;
  }

  ValueId local_value(ValueId value, bool is_output) {
    if (value == kNoValue) return kNoValue;
    Segment& segment = stage(current_).segment;
    const auto [entry, is_new] = local_[current_].emplace(value, static_cast<ValueId>(segment.values.size()));
    const ValueId local = entry->second;
    if (!is_new) return local;
    const Type& type = draft_.types[value];
    Segment::Value described{
        draft_.graph.values[value].name, type.dtype, {}, is_output ? Tensor() : type.constant};
    for (const Expr dim : *type.shape) described.dims.push_back(slot_of(current_, dim));
    segment.values.push_back(std::move(described));
    if (is_output) {
      planned_at_[value] = {current_, local};
    } else if (!type.constant) {
      segment.inputs.push_back({local, register_of(value, current_)});
    }
    return local;
  }

  void add_planned(const Node& node, const NodeFacts& facts, int64_t packed_bytes) {
    Segment::Node planned{std::static_pointer_cast<const ops::PlannedOperator>(facts.op),
                          dynamic_cast<const ops::KernelOperator*>(facts.op.get()), node.op, node.label};
    for (const ValueId input : node.inputs) planned.inputs.push_back(local_value(input, false));
    for (const ValueId output : node.outputs) planned.outputs.push_back(local_value(output, true));
    for (const Expr param : facts.params) planned.params.push_back(slot_of(current_, param));
    planned.packed_bytes = packed_bytes;
    stage(current_).segment.nodes.push_back(std::move(planned));
  }

  void add_dynamic(const Node& node, const NodeFacts& facts, const std::vector<Guard>& guards) {
    DynamicNode dynamic{std::static_pointer_cast<const ops::DynamicOperator>(facts.op), node.label};
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      const ValueId input = node.inputs[index];
      // A captured constant is compiled into the subgraph.
      const bool passed =
          input != kNoValue && (index + node.captures < node.inputs.size() || !draft_.types[input].constant);
      dynamic.inputs.push_back(passed ? register_of(input, current_) : kNoRegister);
    }
    for (const ValueId output : node.outputs) {
      if (output != kNoValue) registers_[output] = new_register();
      dynamic.outputs.push_back(output == kNoValue ? kNoRegister : register_of(output, current_));
    }
    for (const Expr param : facts.params) dynamic.params.push_back(slot_of(current_, param));
    for (size_t index = 0; index < node.subgraphs.size(); ++index) {
      const GraphFacts* inner = facts.subgraphs[index].get();
      Subgraph subgraph{.failure = inner == nullptr ? "it is never taken" : inner->failure};
      if (subgraph.failure.empty()) {
        subgraph.graph = *node.subgraphs[index];
        std::vector<Type> arguments = inner->arguments;
        for (size_t back = 1; back <= static_cast<size_t>(node.captures); ++back) {
          const Type& captured = draft_.types[node.inputs[node.inputs.size() - back]];
          if (captured.constant) arguments[arguments.size() - back] = captured;
        }
        declare_arguments(subgraph.graph, arguments, symbols_);
        if (node.op == kVariantOp) subgraph.guards = guards;
      }
      dynamic.subgraphs.push_back(std::move(subgraph));
    }
    stage(current_).dynamic = std::move(dynamic);
  }

  Draft& draft_;
  Program& program_;
  const Symbols& symbols_;
  size_t current_ = 0;
  // By value.
  std::vector<size_t> ready_;  ///< The first stage that can read it from a register.
  std::vector<Register> registers_;
  std::vector<std::pair<size_t, ValueId>> planned_at_;
  // By stage.
  std::vector<std::unordered_map<ValueId, ValueId>> local_;
  std::vector<std::set<SymbolId>> read_;

  std::vector<size_t> last_use_;  ///< By register.
  std::vector<bool> is_bound_;    ///< By symbol.
};

}  // namespace

void drop_dead_nodes(Draft& draft, const Symbols& symbols, std::span<const Rule> conditions) {
  std::vector<ValueId> roots = draft.graph.outputs;
  for (const Rule& rule : conditions) {
    if (symbols.is_from_input_sizes(rule.condition)) continue;
    const std::vector<SymbolId> ids = sym::symbols_of(rule.condition);
    if (!can_be_checked(ids, symbols)) continue;
    for (const SymbolId id : ids) roots.push_back(symbols[id].origin.value);
  }
  const std::vector<bool> live = live_nodes(draft.graph, roots, [&](size_t node, std::vector<bool>& needed) {
    for (const SymbolId id : late_symbols(draft, node, symbols)) {
      LAMINA_ASSERT(symbols[id].origin.value != kNoValue);
      needed[symbols[id].origin.value] = true;
    }
  });
  keep_flagged(draft.graph.nodes, live);
  keep_flagged(draft.facts, live);
}

void cut_into_stages(Draft& draft, std::span<const Rule> rules, std::span<const Rule> assumptions,
                     std::span<const int64_t> packed_bytes, const std::vector<Guard>& guards,
                     Program& program) {
  StageCutter cutter(draft, program);
  for (size_t index = 0; index < draft.graph.nodes.size(); ++index)
    cutter.add_node(index, packed_bytes[index], guards);
  for (const Rule& rule : rules) cutter.add_rule(rule);
  for (const Rule& assumption : assumptions) cutter.add_assumption(assumption.condition);
  cutter.finish();
}

}  // namespace lamina::compile
