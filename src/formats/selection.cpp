#include "formats/selection.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "formats/import.h"
#include "graph/prune.h"

namespace lamina::formats {
namespace {

std::vector<std::string> names_of(const Graph& graph, std::span<const ValueId> values) {
  std::vector<std::string> names;
  for (const ValueId value : values) names.push_back(graph.values[value].name);
  return names;
}

}  // namespace

void replace_shape(Graph& graph, const std::string& name, const std::vector<DeclaredDim>& shape) {
  for (size_t id = 0; id < graph.values.size(); ++id) {
    Value& value = graph.values[id];
    if (!is_overridable(value) || value.name != name) continue;
    value.constant = {};
    value.declared.is_optional = false;
    graph.inputs.push_back(static_cast<ValueId>(id));
  }
  const ValueId* input =
      find_named(graph.inputs, name, [&](ValueId id) -> std::string_view { return graph.values[id].name; });
  if (input == nullptr) {
    fail<InputError>("the model has no input named '{}'; {}", name,
                     list_of_names(names_of(graph, graph.inputs), "inputs"));
  }
  graph.values[*input].declared.shape = shape;
}

void choose_outputs(Graph& graph, const std::vector<std::string>& names) {
  std::vector<ValueId> chosen;
  for (const std::string& name : names) {
    const Value* found = find_named(graph.values, name);
    if (found == nullptr) {
      fail<InputError>("the model has no tensor named '{}'; {}", name,
                       list_of_names(names_of(graph, graph.outputs), "outputs"));
    }
    auto id = static_cast<ValueId>(found - graph.values.data());
    if (found->name != name) {
      // Results carry the names that were asked for.
      const ValueId source = std::exchange(id, graph.add_value({name, {}, {}}));
      graph.nodes.push_back({"Identity", text("output '{}'", name), {source}, {id}});
    }
    if (std::find(chosen.begin(), chosen.end(), id) == chosen.end()) chosen.push_back(id);
  }
  graph.outputs = std::move(chosen);
  prune(graph);
}

std::string other_spelling(std::string_view name) {
  return name.ends_with(":0") ? std::string(name.substr(0, name.size() - 2)) : text("{}:0", name);
}

std::string list_of_names(const std::vector<std::string>& names, std::string_view what) {
  return names.empty() ? text("it has no {}", what) : text("its {} are '{}'", what, join(names, "', '"));
}

}  // namespace lamina::formats
