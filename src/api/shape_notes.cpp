#include "api/shape_notes.h"

#include <set>

#include "report/tensors.h"

namespace lamina::api {
namespace {

using formats::onnx::GraphNotes;
using formats::onnx::TypeNote;

class NoteTaker {
 public:
  explicit NoteTaker(const compile::Symbols& symbols) : symbols_(symbols) {
    for (sym::SymbolId id = 0; id < symbols.input_count(); ++id)
      source_names_.insert(symbols[id].source_name);
  }

  GraphNotes notes(const Graph& graph, const compile::GraphFacts* facts) {
    GraphNotes result;
    const bool is_known = facts != nullptr && facts->failure.empty();
    for (size_t id = 0; is_known && id < graph.values.size(); ++id) {
      const Type& type = facts->types[id];
      if (graph.values[id].name.empty() || !type.shape || type.dtype == DType::undefined) continue;
      TypeNote note{type.dtype, {}, type.sequence != nullptr, type.present.has_value()};
      for (const Expr dim : *type.shape) note.dims.emplace_back(declared(dim));
      result.values[graph.values[id].name] = std::move(note);
    }
    for (size_t index = 0; index < graph.nodes.size(); ++index) {
      const Node& node = graph.nodes[index];
      const auto named =
          std::find_if(node.outputs.begin(), node.outputs.end(), [](ValueId id) { return id != kNoValue; });
      if (named == node.outputs.end() || is_in_function(node)) continue;
      for (size_t inner = 0; inner < node.subgraphs.size(); ++inner) {
        result.subgraphs[graph.values[*named].name].push_back(
            body_notes(node, inner, is_known ? facts->nodes[index].subgraphs[inner].get() : nullptr));
      }
    }
    return result;
  }

 private:
  static bool is_in_function(const Node& node) { return node.label.find("' in ") != std::string::npos; }

  GraphNotes body_notes(const Node& node, size_t index, const compile::GraphFacts* facts) {
    const Graph& body = *node.subgraphs[index];
    GraphNotes result = notes(body, facts);
    // ONNX Runtime passes a trip number and a condition in whichever rank the file declares.
    for (size_t input = node.op == "Loop" ? 2 : 0; input < body.inputs.size(); ++input) {
      const auto note = result.values.find(body.values[body.inputs[input]].name);
      if (note != result.values.end()) result.inputs.insert(*note);
    }
    return result;
  }

  /// ONNX Runtime takes dims with equal names to be equal, so a name must never stand for two sizes.
  const DeclaredDim& declared(Expr dim) {
    const auto [entry, is_new] = dims_.try_emplace(dim);
    DeclaredDim& result = entry->second;
    if (!is_new) return result;
    const std::optional<sym::SymbolId> symbol = sym::as_symbol(dim);
    if (dim.is_constant()) {
      result.size = dim.value();
    } else if (symbol && !symbols_[*symbol].source_name.empty()) {
      result.name = symbols_[*symbol].source_name;
    } else if (report::is_printable(dim)) {
      result.name = sym::to_string(dim);
      while (source_names_.contains(result.name)) result.name = text("({})", result.name);
    }
    return result;
  }

  const compile::Symbols& symbols_;
  std::set<std::string> source_names_;
  std::unordered_map<Expr, DeclaredDim, sym::ExprHash> dims_;
};

/// The type of an input of the model, if the options changed it.
std::optional<TypeNote> changed_input(const compile::Analysis& analysis, size_t input,
                                      const Options& options) {
  const Value& value = analysis.graph.values[analysis.graph.inputs[input]];
  const DeclaredType& declared = value.declared;
  const std::optional<Shape>& shape = analysis.facts.arguments[input].shape;
  if (!declared.shape || !shape) return {};
  const bool replaced = options.input_shapes.contains(value.name);
  bool fixed = false;
  TypeNote note{declared.dtype, {}, declared.is_sequence, declared.is_optional};
  for (size_t axis = 0; axis < shape->size(); ++axis) {
    std::optional<DeclaredDim>& dim = note.dims.emplace_back();
    if (replaced) dim = (*declared.shape)[axis];
    const std::optional<sym::SymbolId> symbol = sym::as_symbol((*shape)[axis]);
    const sym::Range range = symbol ? analysis.symbols[*symbol].declared : sym::Range{};
    if (range.min != range.max) continue;
    dim = DeclaredDim{range.min, {}};
    fixed = true;
  }
  return replaced || fixed ? std::optional(note) : std::nullopt;
}

}  // namespace

formats::onnx::ModelNotes shape_notes(const compile::Analysis& analysis, const Options& options) {
  GraphNotes notes = NoteTaker(analysis.symbols).notes(analysis.graph, &analysis.facts);
  for (size_t input = 0; input < analysis.graph.inputs.size(); ++input) {
    if (std::optional<TypeNote> note = changed_input(analysis, input, options))
      notes.inputs[analysis.graph.values[analysis.graph.inputs[input]].name] = *std::move(note);
  }
  return {std::move(notes), options.input_shapes.empty()};
}

}  // namespace lamina::api
