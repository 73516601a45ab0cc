// Nodes that reach outside the graph: inputs, variables and assertions.

#include <algorithm>

#include "base/error.h"
#include "base/tensor.h"
#include "formats/tensorflow/scope.h"

namespace lamina::formats::tensorflow {
namespace {

/// Up to this version of the format, a placeholder's empty shape meant an unknown rank.
constexpr int64_t kLastWithoutScalars = 21;
constexpr size_t kLongestMessage = 300;

bool updates_variable(std::string_view op) {
  constexpr std::string_view kPrefixes[] = {"Assign",
                                            "Apply",
                                            "ResourceApply",
                                            "ResourceScatter",
                                            "ResourceSparseApply",
                                            "SparseApply",
                                            "ResourceStridedSliceAssign",
                                            "StridedSliceAssign",
                                            "CountUpTo",
                                            "ResourceCountUpTo",
                                            "RngReadAndSkip",
                                            "DestroyResource"};
  const bool scatters = op.starts_with("Scatter") && op != "ScatterNd" && op != "ScatterNdNonAliasingAdd";
  return scatters ||
         std::ranges::any_of(kPrefixes, [&](std::string_view prefix) { return op.starts_with(prefix); });
}

/// Whether these are the indices of those variables that are not initialised, among some.
bool finds_uninitialised(const Wiring& wiring, Edge edge) {
  const auto source = [&](Edge of, std::string_view op) -> const Vertex* {
    const Vertex& vertex = wiring[wiring.origin(of).vertex];
    return vertex.node != nullptr && vertex.node->op == op && !vertex.inputs.empty() ? &vertex : nullptr;
  };
  for (const std::string_view op : {"Squeeze", "Where", "Reshape", "LogicalNot"}) {
    const Vertex* vertex = source(edge, op);
    if (vertex == nullptr && op != "Reshape") return false;
    if (vertex != nullptr) edge = vertex->inputs[0];
  }
  const Vertex* flags = source(edge, "Pack");
  return flags != nullptr && std::ranges::all_of(flags->inputs, [&](Edge flag) {
           return source(flag, "VarIsInitializedOp") != nullptr ||
                  source(flag, "IsVariableInitialized") != nullptr;
         });
}

Items as_other(Site site, std::string_view op, ValueIds operands) {
  site.node.op = op;
  return site.tensors(site.add_as_is(std::move(operands)));
}

}  // namespace

DeclaredShape placeholder_shape(const GraphDef& source, const NodeDef& node) {
  const std::vector<std::string_view> shapes = find_attr(node.attrs, "shape").shapes;
  const DeclaredShape shape = shapes.empty() ? std::nullopt : parse_shape(shapes[0]);
  return shape && shape->empty() && source.producer <= kLastWithoutScalars ? std::nullopt : shape;
}

std::optional<Items> Scope::import_source(int index, const Site& site) {
  const std::string_view op = site.node.op;
  if (import_.source.functions.contains(op)) return std::nullopt;
  if (op == "Placeholder" || op == "PlaceholderV2") return import_placeholder(index, site);
  if (op == "VarHandleOp" || op == "VariableV2" || op == "Variable") return import_variable(site);
  if (op == "Assert") return import_assertion(site);
  if (op == "ReadVariableOp") return site.tensors({site.value(0)});
  if (op == "ResourceGather") {
    const std::vector<int64_t> batch_dims = site.attr("batch_dims").ints;
    const ValueId axis =
        block_.add_scalar(DType::int32, batch_dims.empty() ? 0 : static_cast<double>(batch_dims[0]));
    return as_other(site, "GatherV2", {site.value(0), site.value(1), axis});
  }
  if (op == "ResourceGatherNd") return as_other(site, "GatherNd", {site.value(0), site.value(1)});
  if (op == "VariableShape") return as_other(site, "Shape", {site.value(0)});
  // A model runs only if each variable that it reads has its value.
  if (op == "VarIsInitializedOp" || op == "IsVariableInitialized")
    return site.tensors({block_.add_scalar(DType::boolean, 1)});
  // So report_uninitialized_variables picks no names. Bytes stand in for the strings that Lamina lacks.
  if (op == "GatherV2" && site.type_attr("Tparams") == kString && site.inputs.size() > 1 &&
      finds_uninitialised(wiring_, wiring_[index].inputs[1]))
    return site.tensors({block_.graph.add_constant(Tensor(DType::uint8, {0}))});
  if (updates_variable(op)) {
    constexpr const char* kWhy =
        "it updates a variable, but Lamina keeps no state between calls. Export the model for inference "
        "(training=False), pass its state in and out as tensors, or choose other outputs";
    if (!block_.is_branch()) fail<UnsupportedError>("{}: {}", site.label, kWhy);
    // Frozen graphs often keep the training side of a batch norm, which inference never takes.
    block_.add_check(site.label, block_.add_scalar(DType::boolean, 0), kWhy);
    return site.inputs;
  }
  if (op != "PlaceholderWithDefault" || block_.is_nested() || !instance_.prefix.empty()) return std::nullopt;
  const Tensor fallback = block_.graph.values[site.value(0)].constant;
  if (!fallback) return std::nullopt;
  return site.tensors({block_.graph.add_value(
      {site.name, fallback, {fallback.dtype(), placeholder_shape(import_.source, site.node), false, true}})});
}

Items Scope::import_placeholder(int index, const Site& site) {
  const DType dtype = dtype_of(site.type_attr("dtype"));
  if (dtype == DType::undefined)
    return site.add_unsupported(text("of {}", type_name(site.type_attr("dtype"))));
  if (!instance_.prefix.empty()) return site.add_unsupported("inside a function");
  const auto [entry, is_new] = import_.placeholders.try_emplace(index);
  if (is_new)
    entry->second =
        import_.model.graph.add_value({site.name, {}, {dtype, placeholder_shape(import_.source, site.node)}});
  return {block_.reach(import_.model.tensor(entry->second))};
}

Items Scope::import_variable(const Site& site) {
  const DType dtype = dtype_of(site.type_attr("dtype"));
  if (dtype == DType::undefined)
    return site.add_unsupported(text("of {}", type_name(site.type_attr("dtype"))));
  const Tensor value = import_.request.variable ? import_.request.variable(site.node) : Tensor();
  Items items = value ? site.tensors({block_.graph.add_constant(value)}) : as_other(site, "Variable", {});
  if (site.node.op == "VarHandleOp") items[0].kind = Item::Kind::variable;
  return items;
}

Items Scope::import_assertion(const Site& site) {
  std::string message;
  for (const std::string_view input : site.node.inputs) {
    const NodeDef* source = wiring_.find(input.substr(0, input.find(':')));
    if (source == nullptr || source->op != "Const") continue;
    for (const std::string_view tensor : find_attr(source->attrs, "value").tensors) {
      for (const std::string_view part : read_strings(tensor)) {
        // Others only introduce a value, as in "x (a:0) = ".
        if (!part.empty() && !part.ends_with("= ") && message.size() < kLongestMessage)
          message += text("{}{}", message.empty() ? "" : " ", part.substr(0, kLongestMessage));
      }
    }
  }
  block_.add_check(site.label, site.value(0), std::move(message));
  return {};
}

}  // namespace lamina::formats::tensorflow
