#pragma once

#include "base/mapped_file.h"
#include "compile/signature.h"
#include "formats/model_path.h"
#include "formats/selection.h"
#include "lamina/lamina.hpp"

namespace lamina::api {

Bytes read_source(const Source& source);

formats::Selection selection_of(const Options& options);

/// Imports a model, and gives it the input shapes and the outputs that the options choose.
Graph load_graph(const Bytes& file, const formats::ModelPath& path, const Options& options);
inline Graph load_graph(const Bytes& file, const Source& source, const Options& options) {
  return load_graph(file, formats::ModelPath(source.path()), options);
}

/// See Model::overridable_inputs.
std::vector<TensorInfo> overridable_inputs(const Graph& graph);

compile::DimBounds dim_bounds(const Options& options);

using formats::find_named;
using formats::list_of_names;

}  // namespace lamina::api
