#pragma once

#include <string>

#include "base/mapped_file.h"
#include "formats/model_path.h"
#include "formats/selection.h"
#include "graph/graph.h"

namespace lamina::formats {

/// The contents of a model file, or of a SavedModel folder's saved_model.pb. Throws a ModelError that names
/// it.
Bytes open_model(const std::string& path);

/// Reads a model of any supported format, told by its content. Constants refer to `file`, and are not read.
///
/// Operators that Lamina does not know stay in the graph. Throws ModelError, UnsupportedError, or
/// InputError for a selection that does not suit the model.
Graph import_model(const Bytes& file, const ModelPath& path, const Selection& selection = {});

/// Whether a value is a constant that the file also lists as an input, so that a caller may replace it.
inline bool is_overridable(const Value& value) { return value.constant && value.declared.is_optional; }

}  // namespace lamina::formats
