#pragma once

#include "base/mapped_file.h"
#include "compile/signature.h"
#include "lamina/lamina.hpp"

namespace lamina::api {

Bytes read_source(const Source& source);

/// Imports a model, and gives it the input shapes and the outputs that the options choose.
Graph load_graph(const Bytes& file, const Source& source, const Options& options);

/// See Model::overridable_inputs.
std::vector<TensorInfo> overridable_inputs(const Graph& graph);

compile::DimBounds dim_bounds(const Options& options);

/// "it has no inputs", or "its inputs are 'a', 'b'". `what` is a plural.
std::string list_of_names(const std::vector<std::string>& names, std::string_view what);

}  // namespace lamina::api
