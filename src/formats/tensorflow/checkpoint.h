#pragma once

#include "formats/tensorflow/bundle.h"
#include "formats/tensorflow/container.h"
#include "formats/tensorflow/saver.h"

namespace lamina::formats::tensorflow {

/// The values of a graph's variables: in the folder `variables` of a SavedModel, or for the MetaGraphDef
/// PREFIX.meta in the checkpoint PREFIX. No file is opened until a value is asked for.
class Checkpoint {
 public:
  Checkpoint(const GraphDef& graph, const MetaGraph& meta, Container container, ModelPath path);

  /// See Request::variable. Throws ModelError.
  Tensor value_of(const NodeDef& variable);

 private:
  void open();
  std::optional<SavedPlace> place_of(const NodeDef& variable);

  const GraphDef& graph_;
  std::string_view restore_op_;
  Container container_;
  ModelPath path_;
  std::optional<Bundle> bundle_;
  SavedPlaces restored_;
  /// By the names that the checkpoint's object graph gives to variables.
  std::optional<std::multimap<std::string_view, std::string_view>> object_keys_;
};

}  // namespace lamina::formats::tensorflow
