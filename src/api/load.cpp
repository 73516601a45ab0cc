#include "api/load.h"

#include "base/error.h"
#include "formats/import.h"
#include "graph/prune.h"

namespace lamina::api {
namespace {

std::vector<std::string> names_of(const Graph& graph, std::span<const ValueId> values) {
  std::vector<std::string> names;
  for (const ValueId value : values) names.push_back(graph.values[value].name);
  return names;
}

void replace_shape(Graph& graph, const std::string& name, const std::vector<Dim>& dims) {
  for (size_t id = 0; id < graph.values.size(); ++id) {
    Value& value = graph.values[id];
    if (!formats::is_overridable(value) || value.name != name) continue;
    value.constant = {};
    value.declared.is_optional = false;
    graph.inputs.push_back(static_cast<ValueId>(id));
  }
  const std::vector<std::string> names = names_of(graph, graph.inputs);
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end())
    fail<InputError>("the model has no input named '{}'; {}", name, list_of_names(names, "inputs"));
  auto& shape = graph.values[graph.inputs[found - names.begin()]].declared.shape.emplace();
  for (const Dim& dim : dims) {
    const auto* size = std::get_if<int64_t>(&dim);
    if (size != nullptr && *size < -1)
      fail<InputError>("the shape given for '{}' has the negative dim {}", name, *size);
    shape.push_back(size != nullptr ? DeclaredDim{*size, {}} : DeclaredDim{-1, std::get<std::string>(dim)});
  }
}

void choose_outputs(Graph& graph, const std::vector<std::string>& names) {
  std::vector<ValueId> chosen;
  for (const std::string& name : names) {
    const auto found = std::find_if(graph.values.begin(), graph.values.end(),
                                    [&](const Value& value) { return value.name == name; });
    if (name.empty() || found == graph.values.end()) {
      fail<InputError>("the model has no tensor named '{}'; {}", name,
                       list_of_names(names_of(graph, graph.outputs), "outputs"));
    }
    const auto id = static_cast<ValueId>(found - graph.values.begin());
    if (std::find(chosen.begin(), chosen.end(), id) == chosen.end()) chosen.push_back(id);
  }
  graph.outputs = std::move(chosen);
  prune(graph);
}

}  // namespace

std::string list_of_names(const std::vector<std::string>& names, std::string_view what) {
  return names.empty() ? text("it has no {}", what) : text("its {} are '{}'", what, join(names, "', '"));
}

Bytes read_source(const Source& source) {
  if (source.contents()) return {*source.contents(), source.contents()};
  return formats::open_model(source.path());
}

Graph load_graph(const Bytes& file, const Source& source, const Options& options) {
  Graph graph = formats::import_model(file, source.path());
  for (const auto& [name, dims] : options.input_shapes) replace_shape(graph, name, dims);
  if (!options.outputs.empty()) choose_outputs(graph, options.outputs);
  return graph;
}

std::vector<TensorInfo> overridable_inputs(const Graph& graph) {
  std::vector<TensorInfo> inputs;
  for (const Value& value : graph.values) {
    if (!formats::is_overridable(value)) continue;
    std::vector<Dim> shape;
    for (const DeclaredDim& dim :
         value.declared.shape.value_or(std::vector<DeclaredDim>(value.constant.shape().size()))) {
      shape.push_back(dim.name.empty() ? Dim(dim.size) : Dim(dim.name));
    }
    inputs.push_back({value.name, value.declared.dtype, std::move(shape)});
  }
  return inputs;
}

compile::DimBounds dim_bounds(const Options& options) {
  compile::DimBounds bounds;
  for (const auto& [name, range] : options.dims) {
    const sym::Range& bound = bounds[name] = {range.min, range.max.value_or(sym::Range::kNoMax)};
    if (bound.min < 0) fail<InputError>("dim '{}' cannot be {}", name, bound.min);
    if (bound.max < bound.min)
      fail<InputError>("dim '{}' cannot be at least {} and at most {}", name, bound.min, bound.max);
  }
  return bounds;
}

}  // namespace lamina::api
