#pragma once

#include "base/mapped_file.h"
#include "formats/model_path.h"
#include "graph/graph.h"

namespace lamina::formats::onnx {

/// `import_model` for an ONNX file. Messages do not name the file.
Graph import_graph(const Bytes& file, const ModelPath& path);

}  // namespace lamina::formats::onnx
