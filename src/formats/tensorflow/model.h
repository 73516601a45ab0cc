#pragma once

#include "formats/selection.h"
#include "formats/tensorflow/container.h"
#include "formats/tensorflow/importer.h"

namespace lamina::formats::tensorflow {

/// A GraphDef, MetaGraphDef or SavedModel. Messages do not name the file.
struct Model {
  /// `given` is the path of the file or of its folder, or empty for a model given as bytes. Throws
  /// ModelError.
  Model(Bytes contents, Container kind, const std::string& given);

  /// The inputs and outputs that a selection means. Throws InputError.
  Request request_for(const Selection& selection) const;
  /// Variables get their values from the checkpoint.
  Graph import(Request request) const;
  Graph import(const Selection& selection) const;

  Bytes file;
  Container container;
  std::string path;  ///< Of the file.
  MetaGraph meta;
  GraphDef graph;
};

}  // namespace lamina::formats::tensorflow
