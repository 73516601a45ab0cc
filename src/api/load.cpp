#include "api/load.h"

#include "base/error.h"
#include "formats/import.h"

namespace lamina::api {
namespace {

std::vector<DeclaredDim> declared_shape(const std::string& name, const std::vector<Dim>& dims) {
  std::vector<DeclaredDim> shape;
  for (const Dim& dim : dims) {
    const auto* size = std::get_if<int64_t>(&dim);
    if (size != nullptr && *size < -1)
      fail<InputError>("the shape given for '{}' has the negative dim {}", name, *size);
    shape.push_back(size != nullptr ? DeclaredDim{*size, {}} : DeclaredDim{-1, std::get<std::string>(dim)});
  }
  return shape;
}

}  // namespace

formats::Selection selection_of(const Options& options) {
  formats::Selection selection{{}, options.outputs, options.signature, options.function};
  for (const auto& [name, dims] : options.input_shapes)
    selection.input_shapes[name] = declared_shape(name, dims);
  return selection;
}

Bytes read_source(const Source& source) {
  if (source.contents()) return {*source.contents(), source.contents()};
  return formats::open_model(source.path());
}

Graph load_graph(const Bytes& file, const formats::ModelPath& path, const Options& options) {
  return formats::import_model(file, path, selection_of(options));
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
