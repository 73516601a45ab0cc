#include "api/tensorflow_notes.h"

#include "api/load.h"
#include "compile/analysis.h"
#include "formats/tensorflow/annotate.h"
#include "ops/registry.h"

namespace lamina::api {
namespace {

using namespace formats::tensorflow;

DeclaredShape numbers_of(const Type& type) {
  if (!type.shape || type.sequence) return std::nullopt;
  std::vector<DeclaredDim> dims;
  for (const Expr dim : *type.shape) {
    const sym::Range range = sym::range_of(dim);
    dims.push_back({dim.is_constant() ? dim.value() : range.min == range.max ? range.min : -1, {}});
  }
  return dims;
}

/// Keeps of `shape` what `other` agrees with.
void widen(DeclaredShape& shape, const DeclaredShape& other) {
  if (!shape || !other || shape->size() != other->size()) return shape.reset();
  for (size_t axis = 0; axis < shape->size(); ++axis) {
    if ((*shape)[axis].size != (*other)[axis].size) (*shape)[axis].size = -1;
  }
}

void take_notes(const Graph& graph, const compile::GraphFacts* facts, ShapeNotes& notes) {
  if (facts != nullptr && !facts->failure.empty()) facts = nullptr;
  for (size_t id = 0; id < graph.values.size(); ++id) {
    if (graph.values[id].name.empty()) continue;
    const DeclaredShape shape = facts != nullptr ? numbers_of(facts->types[id]) : std::nullopt;
    widen(notes.tensors.try_emplace(graph.values[id].name, shape).first->second, shape);
  }
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (ops::registry().find(node.op) == nullptr && !node.outputs.empty() && node.outputs[0] != kNoValue)
      notes.unknown_nodes.emplace(split_tensor_name(graph.values[node.outputs[0]].name).first);
    for (size_t inner = 0; inner < node.subgraphs.size(); ++inner)
      take_notes(*node.subgraphs[inner],
                 facts != nullptr ? facts->nodes[index].subgraphs[inner].get() : nullptr, notes);
  }
}

/// A caller may feed a placeholder that has a default, so no shape must rest on that.
void add_defaults_as_inputs(const GraphDef& graph, Request& request) {
  for (const NodeDef& node : graph.nodes) {
    if (node.op != "PlaceholderWithDefault") continue;
    const std::vector<int64_t> types = find_attr(node.attrs, "dtype").types;
    const auto is_cut = [&](const Request::Port& port) {
      return split_tensor_name(port.tensor).first == node.name;
    };
    if (!types.empty() && dtype_of(types[0]) != DType::undefined &&
        std::ranges::none_of(request.inputs, is_cut))
      request.inputs.push_back({std::string(node.name), std::string(node.name), {}});
  }
}

}  // namespace

void save_annotated(const formats::tensorflow::Model& model, const Options& options,
                    const std::string& path) {
  if (!options.function.empty())
    fail<InputError>(
        "the shapes of a function depend on its callers, so they cannot be written for it alone");
  const Request request = model.request_for(selection_of(options));
  Request fed = request;
  add_defaults_as_inputs(model.graph, fed);
  const compile::Analysis analysis(model.import(fed), dim_bounds(options), /*cautious=*/true);

  ShapeNotes notes{.keeps_other_shapes = options.input_shapes.empty()};
  take_notes(analysis.graph, &analysis.facts, notes);
  if (!options.dims.empty() || !options.input_shapes.empty()) {
    // The shapes hold only for such inputs, so the placeholders must say so.
    for (const NodeDef& node : model.graph.nodes) {
      if (node.op.starts_with("Placeholder") && notes.tensors.contains(text("{}:0", node.name)))
        notes.changed_inputs.emplace(node.name);
    }
  }
  write_annotated(model, request, notes, path);
}

}  // namespace lamina::api
