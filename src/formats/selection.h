#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace lamina::formats {

/// What a user chooses of a model: see Options.
struct Selection {
  std::map<std::string, std::vector<DeclaredDim>> input_shapes;
  std::vector<std::string> outputs;
  std::string signature;
  std::string function;
};

// These throw InputError.
void replace_shape(Graph& graph, const std::string& name, const std::vector<DeclaredDim>& shape);
/// Also removes the nodes that they do not need.
void choose_outputs(Graph& graph, const std::vector<std::string>& names);

/// "x" for "x:0", and the reverse: TensorFlow's two names for the first output of a node.
std::string other_spelling(std::string_view name);

/// The item that has this name, or else its other spelling. Null if there is none.
template <class Items, class NameOf>
auto find_named(Items& items, std::string_view name, NameOf name_of) -> decltype(&*items.begin()) {
  if (name.empty()) return nullptr;
  for (auto& item : items) {
    if (name_of(item) == name) return &item;
  }
  const std::string other = other_spelling(name);
  for (auto& item : items) {
    if (name_of(item) == other) return &item;
  }
  return nullptr;
}

template <class Items>
auto find_named(Items& items, std::string_view name) {
  return find_named(items, name, [](const auto& item) -> std::string_view { return item.name; });
}

/// "it has no inputs", or "its inputs are 'a', 'b'". `what` is a plural.
std::string list_of_names(const std::vector<std::string>& names, std::string_view what);

}  // namespace lamina::formats
