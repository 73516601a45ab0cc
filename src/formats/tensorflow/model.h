#pragma once

#include "formats/model_path.h"
#include "formats/selection.h"
#include "formats/tensorflow/container.h"
#include "formats/tensorflow/importer.h"

namespace lamina::formats::tensorflow {

/// A GraphDef, MetaGraphDef or SavedModel. Messages do not name the file.
struct Model {
  /// Throws ModelError.
  Model(Bytes contents, Container kind, ModelPath place);

  /// The inputs and outputs that a selection means. Throws InputError.
  Request request_for(const Selection& selection) const;
  /// Variables get their values from the checkpoint.
  Graph import(Request request) const;
  Graph import(const Selection& selection) const;

  Bytes file;
  Container container;
  ModelPath path;
  MetaGraph meta;
  GraphDef graph;
};

}  // namespace lamina::formats::tensorflow
