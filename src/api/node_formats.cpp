#include "api/node_formats.h"

namespace lamina::api {
namespace {

StorageFormat plain_format(const Type& type) {
  return StorageFormat::named("ND", type.shape ? static_cast<int>(type.shape->size()) : 0);
}

/// For an operator that takes any format: the computed input in whose format it works.
ValueId leader_of(const Node& node, const compile::Types& types, const plan::Target& target,
                  std::span<const std::optional<StorageFormat>> written) {
  if (std::ranges::count(target.any_format, node.op) == 0 || node.outputs[0] == kNoValue) return kNoValue;
  for (const ValueId id : node.inputs) {
    if (id != kNoValue && written[id] && types[id].shape == types[node.outputs[0]].shape) return id;
  }
  return kNoValue;
}

}  // namespace

std::vector<report::OperandFormats> node_formats(const compile::Analysis& analysis,
                                                 const plan::Target& target) {
  const compile::Types& types = analysis.facts.types;
  std::vector<std::optional<StorageFormat>> written(types.size());
  std::vector<report::OperandFormats> result;
  for (const Node& node : analysis.graph.nodes) {
    const ValueId leader = leader_of(node, types, target, written);
    const auto format_of = [&](ValueId id, bool is_output, size_t index) {
      if (id == kNoValue || !types[id].shape) return StorageFormat();
      const Type& type = types[id];
      if (leader != kNoValue && type.shape == types[leader].shape) return written[leader].value();
      if (type.dtype == DType::undefined) return plain_format(type);
      const bool is_filter = !is_output && index == 1 && node.op.starts_with("Conv");
      return target.format_of(node.op, is_output, index, target.bits_of(type.dtype),
                              static_cast<int>(type.shape->size()),
                              is_filter ? node.attributes.get_int("group", 1) : 1);
    };
    report::OperandFormats& formats = result.emplace_back();
    for (const ValueId id : node.inputs)
      formats.inputs.push_back(format_of(id, false, formats.inputs.size()));
    for (const ValueId id : node.outputs) {
      formats.outputs.push_back(format_of(id, true, formats.outputs.size()));
      if (id != kNoValue) written[id] = formats.outputs.back();
    }
  }
  return result;
}

report::OperandFormats port_formats(const compile::Analysis& analysis, const plan::Target& target) {
  const Graph& graph = analysis.graph;
  const std::vector<report::OperandFormats> by_node = node_formats(analysis, target);
  const auto first_format = [&](ValueId id, bool is_output) {
    for (size_t index = 0; index < graph.nodes.size(); ++index) {
      const Node& node = graph.nodes[index];
      if (node.op == "Shape" || node.op == "Size") continue;
      const ValueIds& ids = is_output ? node.outputs : node.inputs;
      const auto found = std::find(ids.begin(), ids.end(), id);
      if (found != ids.end())
        return (is_output ? by_node[index].outputs : by_node[index].inputs)[found - ids.begin()];
    }
    return plain_format(analysis.facts.types[id]);
  };
  report::OperandFormats formats;
  for (const ValueId id : graph.inputs) formats.inputs.push_back(first_format(id, false));
  for (const ValueId id : graph.outputs) formats.outputs.push_back(first_format(id, true));
  return formats;
}

}  // namespace lamina::api
