#pragma once

#include <string>

#include "base/mapped_file.h"
#include "graph/graph.h"

namespace lamina::formats::onnx {

/// `import_model` for an ONNX file. Messages do not name the file.
Graph import_graph(const Bytes& file, const std::string& path);

}  // namespace lamina::formats::onnx
