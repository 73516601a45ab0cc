#include "formats/tensorflow/importer.h"

#include <algorithm>

#include "base/error.h"
#include "formats/tensorflow/scope.h"

namespace lamina::formats::tensorflow {
namespace {

/// The type of a node's output, as far as its attributes say.
DeclaredType type_of(const GraphDef& source, const NodeDef& node, int port) {
  DeclaredType type;
  for (const std::string_view name :
       {"dtype", "out_type", "DstT", "output_type", "output_types", "Tout", "T", "Tparams"}) {
    const AttrValue value = find_attr(node.attrs, name);
    const size_t index = value.is_list ? static_cast<size_t>(port) : 0;
    if (index >= value.types.size()) continue;
    type.dtype = dtype_of(value.types[index]);
    break;
  }
  if (node.op.starts_with("Placeholder")) type.shape = placeholder_shape(source, node);
  return type;
}

/// A polymorphic argument with no default is taken as float32.
DeclaredType type_of(const FunctionDef& function, size_t index) {
  const FunctionDef::Argument& argument = function.inputs[index];
  const std::vector<int64_t> chosen = find_attr(function.defaults, argument.type_attr).types;
  const bool is_open = argument.type == kResource || (!argument.type_attr.empty() && chosen.empty());
  DeclaredType type = argument.handle;
  if (type.dtype == DType::undefined)
    type.dtype = is_open ? DType::float32 : dtype_of(chosen.empty() ? argument.type : chosen[0]);
  if (argument.type == kResource) return type;
  const std::vector<std::string_view> own = find_attr(argument.attrs, "_output_shapes").shapes;
  const std::vector<std::string_view> all = find_attr(function.attrs, "_input_shapes").shapes;
  if (!own.empty() || index < all.size()) type.shape = parse_shape(own.empty() ? all[index] : own[0]);
  return type;
}

Item add_input(Block& model, const std::string& name, const DeclaredType& type) {
  if (type.dtype == DType::undefined)
    return model.tensor(model.add("Input with a dtype that holds no numbers", text("input '{}'", name), {}));
  return model.tensor(model.graph.inputs.emplace_back(model.graph.add_value({name, {}, type})));
}

/// Old graphs often leave out the rank of an input that an operator takes at only one rank.
void deduce_input_ranks(Graph& graph) {
  constexpr std::pair<std::string_view, size_t> kRanks[] = {{"tf.AvgPool", 4},
                                                            {"tf.Conv2D", 4},
                                                            {"tf.Conv3D", 5},
                                                            {"tf.DepthToSpace", 4},
                                                            {"tf.DepthwiseConv2dNative", 4},
                                                            {"tf.MatMul", 2},
                                                            {"tf.MaxPool", 4},
                                                            {"tf.ResizeBicubic", 4},
                                                            {"tf.ResizeBilinear", 4},
                                                            {"tf.ResizeNearestNeighbor", 4},
                                                            {"tf.SpaceToDepth", 4}};
  std::unordered_map<ValueId, ValueId> unranked;
  for (const ValueId input : graph.inputs) {
    if (!graph.values[input].declared.shape) unranked[input] = input;
  }
  for (const Node& node : graph.nodes) {
    const auto source = unranked.find(node.input(0));
    if (source == unranked.end()) continue;
    const ValueId input = source->second;
    if (node.op == "Identity" || node.op == "tf.Cast") unranked[node.outputs[0]] = input;
    const auto* row = std::ranges::find(kRanks, node.op, &std::pair<std::string_view, size_t>::first);
    if (row != std::end(kRanks)) graph.values[input].declared.shape.emplace(row->second);
  }
}

/// Each output is a value of its own, which also keeps the checks alive.
Graph finish(Import& import, const Instance& instance, std::span<const std::string> names) {
  Block& model = import.model;
  const Items results = Scope(import, instance, model, true).results();
  for (size_t index = 0; index < results.size(); ++index) {
    const std::string label = text("output '{}'", names[index]);
    ValueIds inputs = results[index].parts;
    const bool is_tensor = inputs.size() == 1;
    inputs.insert(inputs.end(), model.checks.begin(), model.checks.end());
    const char* op = !is_tensor             ? "Output that is complex, or a list"
                     : model.checks.empty() ? "Identity"
                                            : "tf.After";
    const ValueId output =
        model.graph.outputs.emplace_back(model.add(op, label, is_tensor ? inputs : ValueIds()));
    model.graph.values[output].name = names[index];
  }
  for (const auto& [vertex, input] : import.placeholders) model.graph.inputs.push_back(input);
  deduce_input_ranks(model.graph);
  return std::move(model.graph);
}

}  // namespace

Graph import_graph(const GraphDef& source, const Bytes& file, const Request& request) {
  std::vector<std::string_view> cuts;
  std::vector<std::string_view> results;
  std::vector<std::string> names;
  for (const Request::Port& input : request.inputs) cuts.emplace_back(input.tensor);
  for (const Request::Port& output : request.outputs) {
    results.emplace_back(output.tensor);
    names.push_back(output.name);
  }
  const Wiring wiring(source, nullptr, cuts, results);
  Block model;
  Instance instance{wiring};
  for (const Request::Port& input : request.inputs) {
    const auto [name, port] = split_tensor_name(input.tensor);
    const NodeDef& node = *wiring.find(name);
    DeclaredType type = type_of(source, node, port);
    if (input.type.dtype != DType::undefined) type.dtype = input.type.dtype;
    if (input.type.shape) type.shape = input.type.shape;
    ValueId value = add_input(model, input.name, type).parts[0];
    if (const std::string own = text("{}:{}", name, port); own != input.name) {
      value = model.add("Identity", text("{} '{}'", node.op, name), {value});
      model.graph.values[value].name = own;
    }
    instance.arguments.push_back(model.tensor(value));
  }
  Import import{source, file, request, model};
  return finish(import, instance, names);
}

Graph import_function(const GraphDef& source, const Bytes& file, std::string_view name) {
  const Request request;
  Block model;
  Import import{source, file, request, model};
  const FunctionDef& function = import.function(name);
  Instance instance{import.wiring(function), {}, function.defaults};
  for (size_t index = 0; index < function.inputs.size(); ++index)
    instance.arguments.push_back(
        add_input(model, std::string(function.inputs[index].name), type_of(function, index)));
  std::vector<std::string> names;
  for (const FunctionDef::Argument& output : function.outputs) names.emplace_back(output.name);
  return finish(import, instance, names);
}

}  // namespace lamina::formats::tensorflow
