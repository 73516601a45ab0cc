#include "formats/tensorflow/model.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "formats/tensorflow/checkpoint.h"
#include "formats/tensorflow/results.h"
#include "formats/wire.h"
#include "graph/prune.h"

namespace lamina::formats::tensorflow {
namespace {

template <class Items>
std::string list_of(const Items& items, std::string_view what) {
  std::vector<std::string> names;
  names.reserve(items.size());
  for (const auto& item : items) names.emplace_back(item.name);
  return list_of_names(names, what);
}

const NodeDef* node_of(const GraphDef& graph, std::string_view tensor) {
  const auto found = std::ranges::find(graph.nodes, split_tensor_name(tensor).first, &NodeDef::name);
  return found == graph.nodes.end() ? nullptr : &*found;
}

/// Null if the model is to be taken as a plain graph.
const Signature* choose_signature(const MetaGraph& meta, const GraphDef& graph, const Selection& selection) {
  const std::string name = selection.signature.empty() ? "serving_default" : selection.signature;
  const auto found = std::ranges::find(meta.signatures, name, &Signature::name);
  if (found != meta.signatures.end()) return &*found;
  const std::string known = list_of(meta.signatures, "signatures");
  if (!selection.signature.empty())
    fail<InputError>("the model has no signature named '{}'; {}", name, known);
  if (meta.signatures.size() == 1) return meta.signatures.data();
  const auto is_tensor = [&](const std::string& output) { return node_of(graph, output) != nullptr; };
  if (!selection.outputs.empty() && std::ranges::all_of(selection.outputs, is_tensor)) return nullptr;
  if (!meta.signatures.empty())
    fail<InputError>("the model has no default signature, so choose one with --signature; {}", known);
  if (meta.has_objects) {
    fail<ModelError>(
        "the SavedModel has no signature; save it again with tf.saved_model.save(..., signatures=...), or "
        "name one of its functions with --function");
  }
  return nullptr;
}

Request::Port port_of(const Signature::Port& port) {
  if (port.tensor.empty()) {
    fail<UnsupportedError>("'{}' is a sparse or ragged tensor; export a signature that has only dense ones",
                           port.name);
  }
  return {std::string(port.name), std::string(port.tensor), {}};
}

std::vector<Request::Port> choose_inputs(const Signature* signature, const GraphDef& graph,
                                         const Selection& selection) {
  std::vector<Request::Port> inputs;
  if (signature != nullptr) {
    for (const Signature::Port& port : signature->inputs)
      inputs.emplace_back(port_of(port)).type.shape = port.shape;
  }
  for (const auto& [name, shape] : selection.input_shapes) {
    Request::Port* input = find_named(inputs, name);
    if (input == nullptr)
      input =
          find_named(inputs, name, [](const Request::Port& port) { return std::string_view(port.tensor); });
    if (input == nullptr && node_of(graph, name) != nullptr)
      input =
          &inputs.emplace_back(Request::Port{name.ends_with(":0") ? other_spelling(name) : name, name, {}});
    if (input == nullptr) {
      std::vector<NodeDef> placeholders = graph.nodes;
      std::erase_if(placeholders, [](const NodeDef& node) { return !node.op.starts_with("Placeholder"); });
      fail<InputError>(
          "the model has no input or tensor named '{}'; {}", name,
          signature != nullptr ? list_of(signature->inputs, "inputs") : list_of(placeholders, "inputs"));
    }
    input->type.shape = shape;
  }
  if (signature != nullptr) return inputs;
  // As in TensorFlow, a placeholder that no output needs may still be fed.
  for (const NodeDef& node : graph.nodes) {
    const std::vector<int64_t> types =
        node.op == "Placeholder" ? find_attr(node.attrs, "dtype").types : std::vector<int64_t>();
    const std::string name(node.name);
    if (!types.empty() && dtype_of(types[0]) != DType::undefined && !selection.input_shapes.contains(name) &&
        !selection.input_shapes.contains(name + ":0"))
      inputs.push_back({name, name, {}});
  }
  return inputs;
}

std::vector<Request::Port> own_outputs(const Signature* signature, const GraphDef& graph) {
  std::vector<Request::Port> outputs;
  if (signature != nullptr) {
    for (const Signature::Port& port : signature->outputs) outputs.push_back(port_of(port));
  } else {
    for (const std::string& name : likely_results(graph)) outputs.push_back({name, name, {}});
  }
  return outputs;
}

/// The call with whose name that of a tensor inside its function begins. Null for a tensor of the graph
/// itself.
const NodeDef* call_around(const GraphDef& graph, std::string_view tensor) {
  if (node_of(graph, tensor) != nullptr) return nullptr;
  const auto found = std::ranges::find_if(graph.nodes, [&](const NodeDef& node) {
    return tensor.starts_with(node.name) && tensor.substr(node.name.size()).starts_with('/') &&
           (node.op.ends_with("PartitionedCall") || graph.functions.contains(node.op));
  });
  return found == graph.nodes.end() ? nullptr : &*found;
}

/// Makes an output hand on the tensor that has its name.
void redirect_output(Graph& graph, ValueId output) {
  const std::string name = std::exchange(graph.values[output].name, {});
  const auto [node, port] = split_tensor_name(name);
  const auto source = std::ranges::find(graph.values, text("{}:{}", node, port), &Value::name);
  if (source == graph.values.end())
    fail<InputError>("the model has no tensor named '{}' outside its loops and branches", name);
  graph.values[output].name = name;
  for (Node& producer : graph.nodes) {
    if (std::ranges::count(producer.outputs, output) == 0) continue;
    if (producer.inputs.empty()) producer = {"Identity", producer.label, {kNoValue}, {output}};
    producer.inputs[0] = static_cast<ValueId>(source - graph.values.begin());
  }
}

Request::Port choose_output(const Signature* signature, const GraphDef& graph, const std::string& name) {
  if (const Signature::Port* port = signature != nullptr ? find_named(signature->outputs, name) : nullptr)
    return {name, port_of(*port).tensor, {}};
  if (node_of(graph, name) == nullptr && call_around(graph, name) == nullptr) {
    fail<InputError>("the model has no tensor named '{}'; {}", name,
                     list_of(own_outputs(signature, graph), "outputs"));
  }
  return {name, name, {}};
}

Graph import_chosen_function(const GraphDef& source, const Bytes& file, const Selection& selection) {
  if (!selection.signature.empty()) fail<InputError>("choose a signature or a function, not both");
  if (!source.functions.contains(selection.function)) {
    std::vector<std::string> names;
    for (const auto& entry : source.functions) names.emplace_back(entry.first);
    fail<InputError>("the model has no function named '{}'; {}", selection.function,
                     list_of_names(names, "functions"));
  }
  Graph graph = import_function(source, file, selection.function);
  for (const auto& [name, shape] : selection.input_shapes) replace_shape(graph, name, shape);
  if (!selection.outputs.empty()) choose_outputs(graph, selection.outputs);
  return graph;
}

[[noreturn]] void refuse_damaged(const Model& model, const WireError& error) {
  fail<ModelError>("the {} is truncated or damaged: {} (the file has {} bytes); download or export it again",
                   name_of(model.container), error.what(), model.file.view.size());
}

}  // namespace

Model::Model(Bytes contents, Container kind, ModelPath place)
    : file(std::move(contents)), container(kind), path(std::move(place)) {
  try {
    meta = open_container(file.view, container);
    graph = parse_graph(meta.graph);
  } catch (const WireError& error) {
    refuse_damaged(*this, error);
  }
}

Request Model::request_for(const Selection& selection) const {
  const Signature* signature = choose_signature(meta, graph, selection);
  Request request{choose_inputs(signature, graph, selection)};
  for (const std::string& name : selection.outputs) {
    if (std::ranges::count(request.outputs, name, &Request::Port::name) == 0)
      request.outputs.push_back(choose_output(signature, graph, name));
  }
  if (selection.outputs.empty()) request.outputs = own_outputs(signature, graph);
  if (request.outputs.empty()) {
    fail<InputError>("no tensor of the graph stands out as its result; name one with --output{}",
                     graph.functions.empty() ? "" : ", or a function with --function");
  }
  return request;
}

Graph Model::import(Request request) const {
  Checkpoint checkpoint(graph, meta, container, path);
  request.variable = [&](const NodeDef& node) { return checkpoint.value_of(node); };
  // A call is imported whole, so any of its results brings in the tensors inside it.
  std::vector<size_t> inner;
  for (size_t index = 0; index < request.outputs.size(); ++index) {
    const NodeDef* call = call_around(graph, request.outputs[index].tensor);
    if (call == nullptr) continue;
    request.outputs[index].tensor = call->name;
    inner.push_back(index);
  }
  Graph result = import_graph(graph, file, request);
  for (const size_t index : inner) redirect_output(result, result.outputs[index]);
  if (!inner.empty()) prune(result);
  return result;
}

Graph Model::import(const Selection& selection) const try {
  return selection.function.empty() ? import(request_for(selection))
                                    : import_chosen_function(graph, file, selection);
} catch (const WireError& error) {
  refuse_damaged(*this, error);
}

}  // namespace lamina::formats::tensorflow
