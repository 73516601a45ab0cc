#include "compile/signature.h"

#include <set>

#include "base/error.h"

namespace lamina::compile {
namespace {

constexpr sym::Range kAnySize{0, sym::Range::kNoMax};

class DimNamer {
 public:
  DimNamer(const DimBounds& bounds, Symbols& symbols) : bounds_(bounds), symbols_(symbols) {}

  SymbolId symbol_for(const DeclaredDim& dim, const InputSpec& input, int axis) {
    if (const auto found = named_.find(dim.name); found != named_.end()) return found->second;
    const std::string own = symbols_.claim_name(dim.name, text("{}_dim{}", input.name, axis));
    Symbol symbol{{Origin::Kind::dim, input.value, axis}, kAnySize, dim.name};
    for (const std::string& name : {dim.name, own}) {
      if (const auto found = bounds_.find(name); found != bounds_.end() && used_.insert(name).second) {
        symbol.declared = found->second;
      }
    }
    const SymbolId id = symbols_.size();
    symbols_.add_input(std::move(symbol), own);
    if (!dim.name.empty()) named_[dim.name] = id;
    return id;
  }

  void check_all_bounds_used() const {
    for (const auto& [name, range] : bounds_) {
      if (!used_.contains(name)) refuse_dim_name(name, symbols_);
    }
  }

 private:
  const DimBounds& bounds_;
  Symbols& symbols_;
  std::map<std::string, SymbolId> named_;
  std::set<std::string> used_;
};

Type type_of(const InputSpec& input, Symbols& symbols) {
  const DeclaredType& declared = input.declared;
  Type type{.dtype = declared.dtype};
  if (declared.shape) {
    type.shape.emplace();
    for (const InputSpec::Axis& axis : input.axes) {
      type.shape->push_back(axis.symbol < 0 ? Expr(axis.size) : symbols.context().symbol(axis.symbol));
    }
  }
  if (declared.is_optional) {
    const Symbol symbol{
        .origin = {Origin::Kind::presence, input.value}, .declared = {0, 1}, .why = "the input is optional"};
    type.present = symbols.add_hidden(symbol, "has_" + input.name);
  }
  if (declared.is_sequence) {
    const Symbol symbol{.origin = {Origin::Kind::length, input.value},
                        .declared = kAnySize,
                        .why = "it is the length of a sequence"};
    type.sequence =
        std::make_shared<Type::Sequence>(Type::Sequence{symbols.add_hidden(symbol, input.name + "_length")});
  }
  return type;
}

/// By value: whether a node or the caller reads it.
std::vector<bool> read_values(const Graph& graph) {
  std::vector<bool> is_read(graph.values.size());
  for (const ValueId output : graph.outputs) is_read[output] = true;
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) {
      if (input != kNoValue) is_read[input] = true;
    }
  }
  return is_read;
}

}  // namespace

void refuse_dim_name(const std::string& name, const Symbols& symbols) {
  std::vector<std::string> names;
  names.reserve(static_cast<size_t>(symbols.input_count()));
  for (SymbolId id = 0; id < symbols.input_count(); ++id) names.push_back(symbols.name(id));
  fail<InputError>("the model has no dim named '{}'; {}", name,
                   names.empty() ? "none of its inputs has a free dim" : "its dims are " + join(names));
}

Signature declare_inputs(const Graph& graph, const DimBounds& bounds, Symbols& symbols) {
  Signature signature;
  const std::vector<bool> is_read = read_values(graph);
  for (const ValueId id : graph.inputs) {
    const Value& value = graph.values[id];
    signature.inputs.push_back(
        {value.name, id, value.constant ? DeclaredType{} : value.declared, {}, is_read[id]});
    if (!value.declared.shape) continue;
    if (value.declared.shape->size() > kMaxRank) {
      fail<UnsupportedError>("input '{}' has a rank above the limit of {}", value.name, kMaxRank);
    }
    for (const DeclaredDim& dim : *value.declared.shape) symbols.reserve_name(dim.name);
  }

  DimNamer namer(bounds, symbols);
  for (InputSpec& input : signature.inputs) {
    if (!input.declared.shape) continue;
    // The items of a sequence may differ in size, and an empty optional has none.
    const bool has_dims = !input.declared.is_sequence && !input.declared.is_optional;
    for (const DeclaredDim& dim : *input.declared.shape) {
      const auto axis = static_cast<int>(input.axes.size());
      input.axes.push_back({dim.size, dim.size < 0 && has_dims ? namer.symbol_for(dim, input, axis) : -1});
    }
  }
  symbols.end_inputs();
  namer.check_all_bounds_used();

  for (const InputSpec& input : signature.inputs) {
    const Tensor& constant = graph.values[input.value].constant;
    signature.types.push_back(constant ? Type::of(constant) : type_of(input, symbols));
  }
  return signature;
}

void declare_arguments(Graph& graph, std::span<const Type> arguments, const Symbols& symbols) {
  LAMINA_ASSERT(arguments.size() == graph.inputs.size());
  std::unordered_map<Expr, std::string, sym::ExprHash> names;
  const auto declare = [&](Expr dim) -> DeclaredDim {
    if (dim.is_constant()) return {std::max<int64_t>(dim.value(), -1), {}};
    const std::optional<SymbolId> symbol = sym::as_symbol(dim);
    const std::string name = symbol ? symbols.name(*symbol) : text("size {}", names.size());
    return {-1, names.emplace(dim, name).first->second};
  };
  for (size_t index = 0; index < arguments.size(); ++index) {
    const Type& type = arguments[index];
    Value& value = graph.values[graph.inputs[index]];
    if (type.is_tensor()) value.constant = type.constant;
    value.declared = {type.dtype, std::nullopt, type.sequence != nullptr, type.present.has_value()};
    if (!type.shape) continue;
    value.declared.shape.emplace();
    for (const Expr dim : *type.shape) value.declared.shape->push_back(declare(dim));
  }
}

}  // namespace lamina::compile
