#pragma once

#include <map>
#include <string_view>
#include <unordered_map>

#include "graph/graph.h"

namespace lamina::formats::onnx {

struct TypeNote {
  DType dtype = DType::undefined;
  std::vector<std::optional<DeclaredDim>> dims;  ///< An absent one stays as the file has it.
  bool is_sequence = false;
  bool is_optional = false;
};

/// What to write into one graph, by the names of its tensors.
struct GraphNotes {
  std::unordered_map<std::string_view, TypeNote> inputs;  ///< Only those that change.
  std::unordered_map<std::string_view, TypeNote> values;  ///< For the outputs and `value_info`.
  /// By the first named output of their node, in the order of Node::subgraphs.
  std::map<std::string_view, std::vector<GraphNotes>> subgraphs;
};

struct ModelNotes {
  GraphNotes graph;
  /// Whether the dims that the file gives to a tensor without a note may stay.
  bool keeps_other_dims = true;
};

/// Writes a model that `import_graph` accepts, with these types and nothing else changed, as the file `path`,
/// which may be `source_path`. Throws InputError if its external data would not be found from there.
void write_annotated(std::string_view source, const std::string& source_path, const ModelNotes& notes,
                     const std::string& path);

}  // namespace lamina::formats::onnx
