#pragma once

#include "formats/selection.h"
#include "formats/tensorflow/container.h"
#include "formats/tensorflow/importer.h"

namespace lamina::formats::tensorflow {

/// The inputs and outputs that a selection means. Throws InputError.
Request make_request(const MetaGraph& meta, const GraphDef& graph, const Selection& selection);

/// `formats::import_model` for TensorFlow's files. Messages do not name the file.
Graph import_model(const Bytes& file, Container container, const std::string& path,
                   const Selection& selection);

}  // namespace lamina::formats::tensorflow
