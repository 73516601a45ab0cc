#pragma once

#include <optional>
#include <string>

#include "formats/tensorflow/messages.h"

// The files that hold a GraphDef.
namespace lamina::formats::tensorflow {

enum class Container : std::uint8_t { graph, meta_graph, saved_model };

inline constexpr std::string_view kSavedModelFile = "saved_model.pb";
/// The saved_model.pb in a folder that has one. Any other path stays as it is.
std::string model_file(const std::string& path);

/// Reads only a few fields, so it also knows a file that is cut off.
std::optional<Container> container_of(std::string_view contents);
/// Such as "SavedModel".
std::string_view name_of(Container container);

struct Signature {
  struct Port {
    std::string_view name;    ///< The key.
    std::string_view tensor;  ///< Empty for a sparse or ragged one.
    DeclaredShape shape;
  };

  std::string_view name;
  /// Sorted by key, since the file has them in no order.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

/// A MetaGraphDef. A bare GraphDef has only the graph.
struct MetaGraph {
  std::string_view graph;  ///< Encoded.
  std::vector<Signature> signatures;
  std::string_view restore_op;
  bool has_objects = false;  ///< Whether TensorFlow 2 saved it.
};

/// Of the graphs of a SavedModel, takes the one for serving. Throws WireError.
MetaGraph open_container(std::string_view contents, Container container);

}  // namespace lamina::formats::tensorflow
