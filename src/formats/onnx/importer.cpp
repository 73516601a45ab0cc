#include "formats/onnx/importer.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>

#include "base/error.h"
#include "base/tensor.h"
#include "formats/onnx/messages.h"
#include "formats/onnx/node_order.h"
#include "formats/onnx/old_opsets.h"
#include "formats/onnx/tensor_reader.h"
#include "formats/wire.h"

namespace lamina::formats::onnx {
namespace {

/// Functions that each call the next one twice would otherwise fill the memory from a tiny file.
constexpr int64_t kMaxNodes = 1'000'000;

/// What the nodes of a graph, or of one call of a function, share with their subgraphs.
struct Context {
  std::optional<int64_t> opset;
  int depth = 0;
  std::string caller;  ///< In a function: the label of the outermost call. Values there have no names.
  std::vector<AttributeMessage> arguments;  ///< In a function: the call's attributes, then the defaults.
};

/// The names that are visible in a graph or a function body.
struct Scope {
  Graph& graph;
  Context context;
  std::unordered_map<std::string_view, ValueId> values;

  std::string public_name(std::string_view name) const {
    return context.caller.empty() ? std::string(name) : std::string();
  }

  void bind(std::string_view name, ValueId id) {
    if (!values.emplace(name, id).second) fail<ModelError>("the tensor '{}' is defined twice", name);
  }

  ValueId define(std::string_view name, Tensor constant = {}) {
    if (name.empty()) return kNoValue;
    const ValueId id = graph.add_value({public_name(name), std::move(constant), {}});
    bind(name, id);
    return id;
  }

  /// Defines a value by an operator that nothing implements. It is then refused together with all the others,
  /// and only if an output needs it.
  void define_missing(std::string_view name, std::string_view kind, const MissingType& type,
                      std::string label) {
    const ValueId id = name.empty() ? graph.add_value() : define(name);
    graph.nodes.push_back({text("{} with {}", kind, type.name), std::move(label), {}, {id}});
  }

  ValueId find(std::string_view name) const {
    if (name.empty()) return kNoValue;
    const auto found = values.find(name);
    if (found == values.end()) fail<ModelError>("nothing defines the tensor '{}'", name);
    return found->second;
  }
};

Context nested_in(Context context) {
  if (++context.depth > kMaxNesting) {
    fail<UnsupportedError>("subgraphs and functions nest more than {} deep", kMaxNesting);
  }
  return context;
}

DeclaredType parse_hint(std::string_view type) {
  try {
    return parse_type(type);
  } catch (const UnsupportedError&) {
    return {};
  }
}

DeclaredType parse_input_type(const ValueMessage& input) {
  try {
    DeclaredType type = parse_type(input.type);
    if (type.dtype == DType::undefined) fail<ModelError>("it has no dtype");
    if (type.shape && type.shape->size() > kMaxRank) {
      fail<UnsupportedError>("its rank {} is above the limit of {}", type.shape->size(), kMaxRank);
    }
    return type;
  } catch (const MissingType&) {
    throw;
  } catch (const Error&) {
    rethrow_with_context(text("input '{}'", input.name));
  }
}

/// The attributes of a node, with references replaced by what the function was called with.
std::vector<AttributeMessage> resolve_attributes(const NodeMessage& node, const Context& context) {
  std::vector<AttributeMessage> resolved;
  for (const AttributeMessage& attribute : node.attributes) {
    if (attribute.reference.empty()) {
      resolved.push_back(attribute);
      continue;
    }
    const auto argument = std::find_if(context.arguments.begin(), context.arguments.end(),
                                       [&](const auto& given) { return given.name == attribute.reference; });
    if (argument == context.arguments.end()) continue;
    if (argument->graph) fail<UnsupportedError>("a graph as the attribute of a function is not supported");
    resolved.push_back({attribute.name, {}, argument->encoded, nullptr});
  }
  return resolved;
}

Tensor value_of_constant(const Attributes& attributes) {
  if (attributes.entries().size() != 1) fail<ModelError>("it needs exactly one attribute, its value");
  const std::string& name = attributes.entries()[0].first;
  if (name == "value" || name == "sparse_value") return attributes.get_tensor(name);
  if (name == "value_float") return scalar(DType::float32, attributes.get_float(name, 0));
  if (name == "value_floats") return float_list(attributes.get_floats(name));
  if (name == "value_int") return tensor_of_ints(DType::int64, {}, Dims{attributes.get_int(name)});
  if (name == "value_ints") return int_list(attributes.get_ints(name));
  if (name.starts_with("value_string")) throw MissingType("the dtype string");
  fail<ModelError>("its attribute '{}' is not a kind of value", name);
}

class Importer {
 public:
  Importer(const ModelMessage& model, const Bytes& file, const ModelPath& path)
      : tensors_(file, path), is_from_pytorch_(model.producer == "pytorch") {
    for (const FunctionMessage& function : model.functions) {
      functions_[{function.domain, function.name, function.overload}] = &function;
    }
  }

  Graph build(const GraphMessage& message, const Context& context,
              std::span<const std::string_view> captures) {
    Graph graph;
    graph.nodes.reserve(message.nodes.size());
    graph.values.reserve(message.nodes.size() + message.initializers.size() + message.inputs.size());
    Scope scope{graph, context, {}};
    scope.values.reserve(graph.values.capacity());
    for (const InitializerMessage& initializer : message.initializers) add_initializer(initializer, scope);
    const auto initializer_count = static_cast<ValueId>(graph.values.size());
    for (const ValueMessage& input : message.inputs) {
      const auto known = scope.values.find(input.name);
      if (known == scope.values.end() || known->second >= initializer_count) {
        add_input(input, scope);
      } else if (context.depth == 0) {
        Value& value = graph.values[known->second];
        value.declared = {value.constant.dtype(), parse_hint(input.type).shape, false, true};
      }
    }
    for (const std::string_view name : captures) {
      // A sibling subgraph may capture a name that this one defines for itself.
      graph.inputs.push_back(graph.add_value());
      scope.values.emplace(name, graph.inputs.back());
    }
    const auto first_computed = static_cast<ValueId>(graph.values.size());
    if (!captures.empty()) {
      for (const NodeMessage& node : message.nodes) {
        for (const std::string_view name : node.outputs) scope.values.erase(name);
      }
    }
    add_nodes(message.nodes, scope);

    for (const ValueMessage& output : message.outputs) {
      const auto found = scope.values.find(output.name);
      if (found == scope.values.end()) fail<ModelError>("nothing defines the output '{}'", output.name);
      graph.outputs.push_back(found->second);
    }
    for (const auto* hints : {&message.value_info, &message.outputs}) {
      for (const ValueMessage& hint : *hints) {
        const auto found = scope.values.find(hint.name);
        if (found == scope.values.end() || found->second < first_computed || hint.type.empty()) continue;
        if (Value& value = graph.values[found->second]; !value.constant)
          value.declared = parse_hint(hint.type);
      }
    }
    return graph;
  }

 private:
  void add_initializer(const InitializerMessage& initializer, Scope& scope) {
    try {
      Tensor tensor =
          initializer.sparse ? tensors_.sparse(initializer.encoded) : tensors_.dense(initializer.encoded);
      // Some exporters write a shared weight once for each use.
      if (const auto earlier = scope.values.find(initializer.name); earlier != scope.values.end()) {
        scope.graph.values[earlier->second].constant = std::move(tensor);
      } else {
        scope.define(initializer.name, std::move(tensor));
      }
    } catch (const MissingType& type) {
      if (scope.values.contains(initializer.name)) return;
      scope.define_missing(initializer.name, "Constant", type, text("initializer '{}'", initializer.name));
    } catch (const Error&) {
      rethrow_with_context(text("initializer '{}'", initializer.name));
    }
  }

  static void add_input(const ValueMessage& input, Scope& scope) {
    if (input.name.empty()) fail<ModelError>("an input has no name");
    try {
      DeclaredType type = scope.context.depth == 0 ? parse_input_type(input) : parse_hint(input.type);
      const ValueId id = scope.define(input.name);
      scope.graph.values[id].declared = std::move(type);
      scope.graph.inputs.push_back(id);
    } catch (const MissingType& type) {
      scope.define_missing(input.name, "Input", type, text("input '{}'", input.name));
    }
  }

  void add_nodes(std::span<const NodeMessage> nodes, Scope& scope) {
    for (const NodeMessage* node : runnable_order(nodes)) {
      if (++node_count_ > kMaxNodes) fail<UnsupportedError>("the model has more than {} nodes", kMaxNodes);
      try {
        const auto function = functions_.find({node->domain, node->op, node->overload});
        if (function != functions_.end()) {
          inline_call(*node, *function->second, scope);
        } else {
          add_node(*node, scope);
        }
      } catch (const MissingType& type) {
        for (const std::string_view name : node->outputs)
          scope.define_missing(name, node->op, type, label_of(*node));
      } catch (const Error&) {
        rethrow_with_context(label_of(*node));
      }
    }
  }

  void add_node(const NodeMessage& message, Scope& scope) {
    const Context& context = scope.context;
    Node node;
    for (const std::string_view name : message.inputs) node.inputs.push_back(scope.find(name));
    std::vector<AttributeMessage> subgraphs;
    for (AttributeMessage& attribute : resolve_attributes(message, context)) {
      if (attribute.graph) {
        subgraphs.push_back(std::move(attribute));
      } else if (std::optional<Attribute> value = read_attribute(attribute.encoded, tensors_)) {
        node.attributes.set(attribute.name, std::move(*value));
      }
    }
    if (message.domain.empty() && message.op == "Constant") {
      if (message.outputs.size() != 1) fail<ModelError>("it must have one output");
      scope.define(message.outputs[0], value_of_constant(node.attributes));
      return;
    }

    node.op = message.domain.empty() ? std::string(message.op) : text("{}.{}", message.domain, message.op);
    node.label = label_of(message);
    if (!context.caller.empty()) node.label += " in " + context.caller;
    if (subgraphs.empty()) {
      while (!node.inputs.empty() && node.inputs.back() == kNoValue) node.inputs.pop_back();
    }
    add_subgraphs(node, subgraphs, message, scope);
    for (const std::string_view name : message.outputs) node.outputs.push_back(scope.define(name));
    if (!message.domain.empty()) {
      scope.graph.nodes.push_back(std::move(node));
      return;
    }
    if (!context.opset)
      fail<ModelError>("the model does not say which version of the ONNX operators it uses");
    // Since opset 19, align_corners takes the output's length as a fraction. PyTorch never means that.
    if (node.op == "Resize" && (*context.opset < 19 || is_from_pytorch_))
      node.attributes.set("__whole_length", int64_t{1});
    append_in_newest_form(scope.graph, std::move(node), *context.opset);
  }

  void add_subgraphs(Node& node, std::vector<AttributeMessage>& subgraphs, const NodeMessage& message,
                     const Scope& scope) {
    if (node.op == "If") {
      if (subgraphs.size() == 2 && subgraphs[0].name == "else_branch") std::swap(subgraphs[0], subgraphs[1]);
      if (subgraphs.size() != 2 || subgraphs[0].name != "then_branch" || subgraphs[1].name != "else_branch") {
        fail<ModelError>("it needs a then_branch and an else_branch");
      }
    }
    if ((node.op == "Loop" || node.op == "Scan") && subgraphs.size() != 1)
      fail<ModelError>("it needs a body");
    for (const std::string_view name : message.captures) node.inputs.push_back(scope.find(name));
    node.captures = static_cast<int>(message.captures.size());
    for (const AttributeMessage& subgraph : subgraphs) {
      node.subgraphs.push_back(
          std::make_shared<const Graph>(build(*subgraph.graph, nested_in(scope.context), message.captures)));
    }
  }

  void inline_call(const NodeMessage& call, const FunctionMessage& function, Scope& scope) {
    if (std::find(active_.begin(), active_.end(), &function) != active_.end()) {
      fail<ModelError>("the function '{}' calls itself", function.name);
    }
    if (call.inputs.size() > function.inputs.size() || call.outputs.size() > function.outputs.size()) {
      fail<ModelError>("it has {} inputs and {} outputs, but the function has {} and {}", call.inputs.size(),
                       call.outputs.size(), function.inputs.size(), function.outputs.size());
    }
    Graph& graph = scope.graph;
    Scope body{graph, nested_in(scope.context), {}};
    if (function.opset) body.context.opset = function.opset;
    if (body.context.caller.empty()) body.context.caller = label_of(call);
    std::vector<AttributeMessage>& arguments = body.context.arguments;
    arguments = resolve_attributes(call, scope.context);
    arguments.insert(arguments.end(), function.defaults.begin(), function.defaults.end());
    for (size_t index = 0; index < function.inputs.size(); ++index) {
      body.bind(function.inputs[index],
                index < call.inputs.size() ? scope.find(call.inputs[index]) : kNoValue);
    }

    const auto first_inner = static_cast<ValueId>(graph.values.size());
    active_.push_back(&function);
    add_nodes(function.nodes, body);
    active_.pop_back();

    for (size_t index = 0; index < call.outputs.size(); ++index) {
      const std::string_view name = call.outputs[index];
      if (name.empty()) continue;
      const ValueId result = body.find(function.outputs[index]);
      if (result >= first_inner && graph.values[result].name.empty()) {
        graph.values[result].name = scope.public_name(name);
        scope.bind(name, result);
      } else {
        // A value has one name, so an input that is handed back, or a result given twice, needs a copy.
        graph.nodes.push_back({"Identity", label_of(call), {result}, {scope.define(name)}});
      }
    }
  }

  TensorReader tensors_;
  bool is_from_pytorch_;
  /// By domain, name and overload.
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const FunctionMessage*>
      functions_;
  std::vector<const FunctionMessage*> active_;
  int64_t node_count_ = 0;
};

ModelMessage parse_whole_model(std::string_view contents) {
  try {
    ModelMessage model = parse_model(contents);
    if (!model.graph) throw WireError("it has no graph");
    // Opset imports came with IR version 3.
    if (!model.imports_opsets && model.ir_version >= 3) throw WireError("it has no opset import");
    if (!model.imports_opsets) model.opset = 1;
    return model;
  } catch (const WireError& error) {
    // Every ONNX writer begins with the IR version: field 1, a varint.
    if (!contents.starts_with('\x08'))
      fail<ModelError>("this is not an ONNX model, a GraphDef or a SavedModel");
    fail<ModelError>(
        "the ONNX model is truncated or damaged: {} (the file has {} bytes); download or export it again",
        error.what(), contents.size());
  }
}

}  // namespace

Graph import_graph(const Bytes& file, const ModelPath& path) {
  const ModelMessage model = parse_whole_model(file.view);
  return Importer(model, file, path).build(*model.graph, {model.opset}, {});
}

}  // namespace lamina::formats::onnx
