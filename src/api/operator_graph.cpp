#include "api/operator_graph.h"

#include "api/c_status.h"
#include "base/error.h"
#include "base/tensor.h"
#include "formats/onnx/schemas.h"
#include "kernels/copy.h"
#include "ops/registry.h"

namespace lamina::api {
namespace {

using formats::onnx::Schema;
using runtime::items_of;

constexpr int64_t kMaxDecidingElements = 2 * int64_t{kMaxRank};
constexpr int64_t kMaxOutputs = 1 << 16;

Tensor copy_of_values(const lamina_input& input) {
  const Tensor source = runtime::tensor_at(runtime::as_tensor(input), input.values);
  Tensor copy(source.dtype(), source.shape());
  if (copy.size() == 0) return copy;
  if (input.values == nullptr) refuse_null("values");
  kernels::copy_box(view_of(source), view_of(copy), whole_box(copy.shape()));
  return copy;
}

template <class T>
std::vector<T> list_of(const lamina_attribute& attribute) {
  const std::span<const T> items =
      items_of(static_cast<const T*>(attribute.values), attribute.count, "an attribute's `values`");
  return {items.begin(), items.end()};
}

Attribute read_attribute(const lamina_attribute& attribute) {
  const void* values = attribute.values;
  switch (attribute.kind) {
    case LAMINA_ATTRIBUTE_INT: return required(static_cast<const int64_t*>(values), "values");
    case LAMINA_ATTRIBUTE_FLOAT: return required(static_cast<const float*>(values), "values");
    case LAMINA_ATTRIBUTE_STRING: return std::string(&required(static_cast<const char*>(values), "values"));
    case LAMINA_ATTRIBUTE_INTS: return list_of<int64_t>(attribute);
    case LAMINA_ATTRIBUTE_FLOATS: return list_of<float>(attribute);
    case LAMINA_ATTRIBUTE_TENSOR:
      return copy_of_values(required(static_cast<const lamina_input*>(values), "values"));
    case LAMINA_ATTRIBUTE_STRINGS: {
      std::vector<std::string> strings;
      for (const char* item : list_of<const char*>(attribute))
        strings.emplace_back(&required(item, "values"));
      return strings;
    }
    default: fail<InputError>("attribute '{}' has the unknown kind {}", attribute.name, attribute.kind);
  }
}

/// Integers may stand for floats. Any other mismatch is for the operator to report.
Attribute as_kind(Attribute value, char kind) {
  if (const auto* number = std::get_if<int64_t>(&value); number != nullptr && kind == 'f')
    return static_cast<float>(*number);
  if (const auto* numbers = std::get_if<std::vector<int64_t>>(&value); numbers != nullptr && kind == 'F')
    return std::vector<float>(numbers->begin(), numbers->end());
  return value;
}

Attributes read_attributes(const lamina_operator& op, const Schema* schema) {
  Attributes attributes;
  for (const lamina_attribute& attribute : items_of(op.attributes, op.attribute_count, "`attributes`")) {
    const std::string_view name = &required(attribute.name, "an attribute's name");
    const std::optional<char> kind = schema != nullptr ? schema->attribute_kind(name) : '?';
    if (!kind) {
      const std::vector<std::string_view> names = schema->attribute_names();
      fail<InputError>("{} has no attribute '{}'; it has {}", op.name, name,
                       names.empty() ? "none" : join(std::vector<std::string>(names.begin(), names.end())));
    }
    if (attributes.has(name)) fail<InputError>("attribute '{}' is given twice", name);
    attributes.set(name, as_kind(read_attribute(attribute), *kind));
  }
  return attributes;
}

DeclaredType declared_type(const lamina_tensor& tensor) {
  const Tensor plain = runtime::tensor_at({tensor.dtype, tensor.rank, tensor.shape}, nullptr);
  DeclaredType type{plain.dtype(), std::vector<DeclaredDim>()};
  for (const int64_t dim : plain.shape()) type.shape->push_back({dim, {}});
  return type;
}

DeclaredType sequence_type(std::span<const lamina_tensor> items) {
  if (items.empty()) fail<InputError>("an empty sequence has no dtype; make one with SequenceEmpty");
  DeclaredType type = declared_type(items[0]);
  for (DeclaredDim& dim : *type.shape) dim.size = -1;
  type.is_sequence = true;
  return type;
}

class Builder {
 public:
  Builder(const lamina_operator& op, const Schema* schema)
      : schema_(schema), node_{op.name, op.name, {}, {}, read_attributes(op, schema)} {}

  void add_input(std::optional<DeclaredType> type, Tensor constant = {}, bool is_scalar = false) {
    const ValueId value = graph_.add_value({text("input {}", graph_.inputs.size()), std::move(constant)});
    graph_.inputs.push_back(value);
    node_.inputs.push_back(type ? value : kNoValue);
    is_scalar_.push_back(is_scalar);
    if (type) graph_.values[value].declared = *std::move(type);
  }

  Graph finish(size_t output_count) && {
    while (!node_.inputs.empty() && node_.inputs.back() == kNoValue) node_.inputs.pop_back();
    if (output_count == 0) output_count = usual_output_count();
    if (output_count > kMaxOutputs) fail<InputError>("{} cannot have {} outputs", node_.op, output_count);
    for (size_t index = 0; schema_ != nullptr && index < node_.inputs.size(); ++index) {
      if (is_scalar_[index]) convert_scalar(index);
    }
    for (size_t index = 0; index < output_count; ++index)
      graph_.outputs.push_back(node_.outputs.emplace_back(graph_.add_value({text("output {}", index)})));
    graph_.nodes.push_back(std::move(node_));
    return std::move(graph_);
  }

 private:
  const DeclaredType& declared(size_t input) const { return graph_.values[graph_.inputs[input]].declared; }

  size_t usual_output_count() const {
    // Split has as many outputs as it is told to make pieces.
    if (node_.op == "Split" && node_.input(1) != kNoValue && declared(1).shape->size() == 1)
      return static_cast<size_t>(declared(1).shape->front().size);
    return static_cast<size_t>(
        node_.attributes.get_int("num_outputs", schema_ != nullptr ? schema_->min_outputs : 1));
  }

  /// That of a tensor that must have the same type. Among scalars alone, floats win.
  DType needed_type(size_t index) const {
    const char letter = schema_->input_letter(index);
    DType type = declared(index).dtype;
    if (letter == 'f' || letter == '-') return letter == 'f' ? DType::float32 : type;
    for (size_t other = node_.inputs.size(); other-- > 0;) {
      if (node_.inputs[other] == kNoValue || schema_->input_letter(other) != letter) continue;
      if (!is_scalar_[other]) return declared(other).dtype;
      if (is_float(declared(other).dtype) || !is_float(type)) type = declared(other).dtype;
    }
    return type;
  }

  void convert_scalar(size_t index) {
    const DType given = declared(index).dtype;
    const DType needed = needed_type(index);
    if (needed == given) return;
    if (is_float(given) && !is_float(needed)) {
      fail<InputError>("{}: input {} is a {} scalar, but its type must be {}", node_.op, index,
                       name_of(given), name_of(needed));
    }
    const ValueId converted = graph_.add_value();
    graph_.nodes.push_back(
        {"Cast", node_.label, {node_.inputs[index]}, {converted}, {{"to", static_cast<int64_t>(needed)}}});
    node_.inputs[index] = converted;
  }

  const Schema* schema_;
  Node node_;
  Graph graph_;
  std::vector<bool> is_scalar_;  ///< By input.
};

}  // namespace

InputMask inputs_that_may_decide(const lamina_call& call) {
  InputMask mask = 0;
  const std::span<const lamina_input> inputs = runtime::inputs_of(call);
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (!runtime::offers_values(inputs[index])) continue;
    const DimSpan shape = runtime::shape_of(runtime::as_tensor(inputs[index]));
    if (shape.empty() || (shape.size() == 1 && shape[0] <= kMaxDecidingElements))
      mask |= runtime::mask_of(index);
  }
  return mask;
}

std::vector<DType> converted_types(const Graph& graph) {
  std::vector<DType> types(graph.inputs.size(), DType::undefined);
  for (size_t index = 0; index + 1 < graph.nodes.size(); ++index) {
    const Node& cast = graph.nodes[index];
    const auto input = std::find(graph.inputs.begin(), graph.inputs.end(), cast.inputs[0]);
    types[input - graph.inputs.begin()] = static_cast<DType>(cast.attributes.get_int("to", 0));
  }
  return types;
}

bool spreads_lists(const lamina_operator& op) {
  const ops::Definition* definition = ops::registry().find(&required(op.name, "an operator's name"));
  if (definition == nullptr) fail<UnsupportedError>("Lamina has no operator named '{}'", op.name);
  return definition->arity.max_inputs == ops::Arity::kMany;
}

Graph operator_graph(const lamina_operator& op, const lamina_call& call, InputMask constants) {
  const bool spreads = spreads_lists(op);
  Builder builder(op, formats::onnx::find_schema(op.name));
  const std::span<const lamina_input> inputs = runtime::inputs_of(call);
  for (size_t index = 0; index < inputs.size(); ++index) {
    const lamina_input& input = inputs[index];
    if (input.kind == LAMINA_ABSENT) {
      builder.add_input(std::nullopt);
    } else if (input.kind != LAMINA_TENSOR_LIST) {
      const bool is_constant = input.kind == LAMINA_INT_ARRAY || runtime::has_input(constants, index);
      builder.add_input(declared_type(runtime::as_tensor(input)),
                        is_constant ? copy_of_values(input) : Tensor(), input.kind != LAMINA_TENSOR);
    } else if (!spreads) {
      builder.add_input(sequence_type(runtime::tensors_of(input)));
    } else {
      for (const lamina_tensor& member : runtime::tensors_of(input))
        builder.add_input(member.dtype != 0 ? std::optional(declared_type(member)) : std::nullopt);
    }
  }
  return std::move(builder).finish(call.output_count);
}

}  // namespace lamina::api
