#include "api/node_graph.h"

#include <map>

#include "formats/selection.h"

namespace lamina::api {
namespace {

/// A node inside a function has the label "Add 'sum' in Layer 'first'", and stands for the latter.
std::string source_label(const Node& node) {
  const size_t place = node.label.find("' in ");
  return place == std::string::npos ? node.label : node.label.substr(place + 5);
}

std::string find_label(const Graph& graph, const std::string& name) {
  std::vector<std::string> labels;
  for (const Node& node : graph.nodes) {
    std::string label = source_label(node);
    if ((label == name || label.ends_with(" '" + name + "'")) && std::ranges::count(labels, label) == 0)
      labels.push_back(std::move(label));
  }
  if (labels.size() > 1) fail<InputError>("'{}' could be {}; give one of these", name, join(labels, " or "));
  if (!labels.empty()) return labels[0];
  const Value* value = formats::find_named(graph.values, name);
  for (const Node& node : graph.nodes) {
    for (const ValueId output : node.outputs) {
      if (output != kNoValue && &graph.values[output] == value) return source_label(node);
    }
  }
  fail<InputError>("no node of the model has the name '{}', or an output of that name", name);
}

/// The whole value of a tensor, if inference knows it.
Tensor known_value(const Type& type, DimSpan shape) {
  if (type.constant || !type.elements || is_float(type.dtype)) return type.constant;
  std::vector<Expr> elements;
  for (const Element& element : *type.elements) elements.push_back(element.numerator);
  const std::optional<Dims> numbers = static_dims(elements);
  return numbers ? tensor_of_ints(type.dtype, shape, *numbers) : Tensor();
}

class Cutter {
 public:
  Cutter(const compile::Analysis& analysis, std::string label)
      : analysis_(analysis), cut_{std::move(label)} {}

  NodeGraph cut() && {
    const std::vector<Node>& nodes = analysis_.graph.nodes;
    const auto belongs = [&](const Node& node) { return source_label(node) == cut_.label; };
    is_single_ = std::ranges::count_if(nodes, belongs) == 1;
    for (size_t index = 0; index < nodes.size(); ++index) {
      if (!belongs(nodes[index])) continue;
      Node node = nodes[index];
      for (size_t position = 0; position < node.inputs.size(); ++position) {
        node.inputs[position] = add_input(node.inputs[position]);
        cut_.input_places.resize(cut_.inputs.size(), {index, position});
      }
      for (size_t position = 0; position < node.outputs.size(); ++position) {
        node.outputs[position] = add_output(node.outputs[position]);
        cut_.output_places.resize(cut_.outputs.size(), {index, position});
      }
      cut_.graph.nodes.push_back(std::move(node));
    }
    return std::move(cut_);
  }

 private:
  ValueId add_input(ValueId source) {
    if (source == kNoValue) {
      if (is_single_) cut_.inputs.push_back(kNoValue);
      return kNoValue;
    }
    if (!is_single_ && copies_.contains(source)) return copies_[source];
    const std::string& name = analysis_.graph.values[source].name;
    const Type& type = analysis_.facts.types[source];
    const Dims shape = shape_of(name, type);
    Value value{name, known_value(type, shape), {type.dtype, std::vector<DeclaredDim>()}};
    for (const int64_t size : shape) value.declared.shape->push_back({size});
    // A nameless constant stands for an attribute of an old opset.
    const bool is_operand = !name.empty() || !value.constant;
    const bool is_fed = !value.constant;
    const ValueId id = copies_[source] = cut_.graph.add_value(std::move(value));
    if (is_fed) cut_.graph.inputs.push_back(id);
    if (is_operand || is_single_) cut_.inputs.push_back(is_operand ? id : kNoValue);
    return id;
  }

  ValueId add_output(ValueId source) {
    const std::string name = source == kNoValue ? "" : analysis_.graph.values[source].name;
    const ValueId id = source == kNoValue ? kNoValue : copies_[source] = cut_.graph.add_value({name});
    if (is_single_ || !name.empty()) cut_.outputs.push_back(id);
    return id;
  }

  Dims shape_of(const std::string& name, const Type& type) const {
    if (!type.is_tensor() || !type.shape || type.dtype == DType::undefined)
      fail<UnsupportedError>("{} cannot be sliced, because '{}' is no tensor of known rank", cut_.label,
                             name);
    if (const std::optional<Dims> dims = static_dims(*type.shape)) return *dims;
    if (std::ranges::all_of(*type.shape,
                            [&](Expr dim) { return analysis_.symbols.is_from_input_sizes(dim); })) {
      fail<InputError>("{} reads '{}', whose shape is {}: these dims need a size", cut_.label, name,
                       shape_text(*type.shape));
    }
    fail<UnsupportedError>("{} cannot be sliced, because the shape of '{}' depends on data", cut_.label,
                           name);
  }

  const compile::Analysis& analysis_;
  NodeGraph cut_;
  bool is_single_ = false;
  std::map<ValueId, ValueId> copies_;  ///< By value of the model.
};

}  // namespace

NodeGraph cut_out_node(const compile::Analysis& analysis, const std::string& name) {
  return Cutter(analysis, find_label(analysis.graph, name)).cut();
}

}  // namespace lamina::api
