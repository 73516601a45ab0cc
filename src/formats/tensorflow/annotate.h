#pragma once

#include <set>

#include "formats/tensorflow/model.h"

namespace lamina::formats::tensorflow {

struct ShapeNotes {
  /// By a tensor's full name, "node:0". Any other has an unknown rank. Names of dims do not count.
  std::map<std::string, DeclaredShape, std::less<>> tensors;
  /// The nodes of whose operators not even the number of outputs is known.
  std::set<std::string, std::less<>> unknown_nodes;
  /// The placeholders whose declared shapes become those of their tensors.
  std::set<std::string, std::less<>> changed_inputs;
  /// Whether the shapes that the file gives to other nodes may stay.
  bool keeps_other_shapes = true;
};

/// Writes the model with `_output_shapes` on each node that the request's outputs need. For a SavedModel,
/// `path` is a folder that gets a copy of its other files too, unless it ends in ".pb".
void write_annotated(const Model& model, const Request& request, const ShapeNotes& notes,
                     const std::string& path);

}  // namespace lamina::formats::tensorflow
