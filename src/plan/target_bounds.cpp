// Storage that suffices for a whole range of input sizes.

#include "graph/prune.h"
#include "plan/target_inventory.h"

namespace lamina::plan {
namespace {

using Role = Inventory::Role;

sym::Range element_range(const Shape& shape) try {
  return sym::range_of(sym::product(shape));
} catch (const Overflow&) {
  return {};
}

/// Each dim is bounded on its own over the whole range, so no size need be monotonic.
Inventory::Item item_of(const std::string& name, const Type& type, const compile::Symbols& symbols) {
  Inventory::Item item{name, type.dtype};
  if (!type.shape || type.sequence || type.dtype == DType::undefined) return item;
  for (const Expr dim : *type.shape) {
    const sym::Range range = sym::range_of(dim);
    if (range.max == sym::Range::kNoMax) {
      if (!symbols.is_from_input_sizes(dim)) return {name, type.dtype};
      fail<InputError>("dim {} of '{}' has no upper bound that fits in 64 bits", item.room.size(), name);
    }
    item.room.push_back(std::max<int64_t>(range.max, 0));
    item.is_bound |= range.min != range.max;
  }
  item.shape = item.room;
  if (item.is_bound) item.elements = element_range(*type.shape);
  item.format = order_format(row_major_order(static_cast<int>(item.room.size())));
  return item;
}

void require_bounded_inputs(compile::Symbols& symbols) {
  std::vector<std::string> missing;
  for (sym::SymbolId id = 0; id < symbols.input_count(); ++id) {
    if (symbols.range(id).max == sym::Range::kNoMax) missing.push_back(symbols.name(id));
  }
  if (!missing.empty()) fail<InputError>("these dims need a size, or a range: {}", join(missing));
}

class BoundedBuilder {
 public:
  BoundedBuilder(const Graph& graph, const compile::Types& types, const compile::Symbols& symbols)
      : graph_(graph), types_(types) {
    for (size_t id = 0; id < graph.values.size(); ++id)
      inventory_.items.push_back(item_of(graph.values[id].name, types[id], symbols));
  }

  Inventory build() && {
    for (const ValueId input : graph_.inputs) inventory_.items[input].role = Role::input;
    for (const ValueId output : graph_.outputs) {
      if (inventory_.items[output].role != Role::input) inventory_.items[output].role = Role::output;
    }
    for (const Type& type : types_) is_constant_.push_back(static_cast<bool>(type.constant));
    for (const Node& node : graph_.nodes) {
      if (!folds(node)) add_step(node);
    }
    return std::move(inventory_);
  }

 private:
  /// A node that reads only constants runs at load, and its results are the weights.
  bool folds(const Node& node) {
    const auto all_constant = [&](const ValueIds& values) {
      return std::all_of(values.begin(), values.end(),
                         [&](ValueId id) { return id == kNoValue || is_constant_[id]; });
    };
    const auto is_fixed = [&](ValueId id) {
      return id == kNoValue || (inventory_.items[id].shape && !inventory_.items[id].is_bound);
    };
    if (!all_constant(node.outputs) && (node.inputs.empty() || !all_constant(node.inputs) ||
                                        !std::all_of(node.outputs.begin(), node.outputs.end(), is_fixed)))
      return false;
    for (const ValueId output : node.outputs) {
      if (output != kNoValue) is_constant_[output] = true;
    }
    return true;
  }

  void add_step(const Node& node) {
    const auto position = static_cast<Position>(inventory_.steps.size());
    Inventory::Step& step = inventory_.steps.emplace_back(Inventory::Step{node.op, node.label});
    for (const ValueId id : node.inputs) {
      step.inputs.push_back(operand(id));
      if (id == kNoValue) continue;
      Inventory::Item& item = inventory_.items[id];
      if (item.role == Role::unused) item.role = Role::weight;
      if (item.buffer != kNone) inventory_.buffers[item.buffer].last = position;
    }
    for (const ValueId id : node.outputs) {
      step.outputs.push_back(operand(id));
      if (id == kNoValue || inventory_.items[id].role != Role::unused) continue;
      Inventory::Item& item = inventory_.items[id];
      item.role = Role::arena;
      if (!item.shape) continue;
      item.buffer = static_cast<int>(inventory_.buffers.size());
      inventory_.buffers.push_back({0, position, position});
    }
  }

  Inventory::Operand operand(ValueId id) const {
    if (id == kNoValue || !inventory_.items[id].shape) return {};
    return {id, inventory_.items[id].room};
  }

  const Graph& graph_;
  const compile::Types& types_;
  Inventory inventory_;
  std::vector<bool> is_constant_;  ///< By value.
};

}  // namespace

Inventory bounded_inventory(Graph graph, const compile::DimBounds& bounds) {
  prune(graph);
  compile::Symbols symbols;
  // An assumption would leave some sizes of the range out.
  compile::Analyzer analyzer(symbols, {.cautious = true});
  const compile::GraphFacts facts = analyzer.infer(graph, declare_inputs(graph, bounds, symbols).types);
  require_bounded_inputs(symbols);
  return BoundedBuilder(graph, facts.types, symbols).build();
}

}  // namespace lamina::plan
