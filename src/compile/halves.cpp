#include "compile/halves.h"

#include <algorithm>

#include "ops/expansion.h"

namespace lamina::compile {
namespace {

/// Marks a Cast that the model does not have.
constexpr const char* kImplicit = "implicit";

/// The type of their input is part of their meaning.
constexpr std::string_view kTypeBound[] = {"BitCast", "Cast", "CastLike", "QuantizeLinear",
                                           "com.microsoft.QuantizeLinear"};
constexpr std::string_view kMovers[] = {"Concat", "Gather", "GatherElements", "GatherND",      "Identity",
                                        "Pad",    "Split",  "Tile",           "TensorScatter", "Where"};
/// They give floats, but make whole numbers of their input on the way.
constexpr std::string_view kDiscrete[] = {"Ceil", "Floor", "OneHot", "Round"};

bool is_among(const Node& node, std::span<const std::string_view> names) {
  return std::find(names.begin(), names.end(), node.op) != names.end();
}

/// The float32 value that a 16-bit one was rounded from, if any.
ValueId unrounded(const ops::Builder& builder, ValueId value) {
  const Node* source = builder.producer(value);
  return source != nullptr && source->op == "Cast" && source->attributes.has(kImplicit) ? source->inputs[0]
                                                                                        : kNoValue;
}

bool holds_halves(const Type& type) { return type.is_tensor() && is_half(type.dtype); }

bool moves_stored_halves(const ops::Builder& builder, const ops::Operator& op) {
  const Node& node = builder.node();
  if (dynamic_cast<const ops::ViewOperator*>(&op) == nullptr && !is_among(node, kMovers)) return false;
  bool has_computed = false;
  for (const ValueId input : node.inputs) {
    if (input == kNoValue || !holds_halves(builder.type(input)) || builder.type(input).constant) continue;
    if (unrounded(builder, input) == kNoValue) return true;
    has_computed = true;
  }
  return !has_computed;
}

/// Whether a result would jump, or be an index, where a rounding of the input moves it.
bool needs_rounded_inputs(const ops::Builder& builder) {
  const Node& node = builder.node();
  return is_among(node, kDiscrete) ||
         std::any_of(node.outputs.begin(), node.outputs.end(), [&](ValueId output) {
           return output != kNoValue && !is_float(builder.type(output).dtype);
         });
}

/// An operator may refuse an output that the node leaves out. Only a Split goes by their number.
size_t output_count(const Node& node) {
  size_t count = node.outputs.size();
  while (count > 1 && node.outputs[count - 1] == kNoValue && node.op != "Split") --count;
  return count;
}

ValueId cast(ops::Builder& builder, ValueId value, DType dtype) {
  if (builder.type(value).dtype == dtype) return value;
  return builder.add("Cast", {value}, {{"to", static_cast<int64_t>(dtype)}, {kImplicit, int64_t{1}}});
}

bool skip_rounding(ops::Builder& builder) {
  const Node& node = builder.node();
  if (node.attributes.has(kImplicit) || builder.type(node.outputs[0]).dtype != DType::float32) return false;
  const ValueId source = unrounded(builder, node.inputs[0]);
  if (source != kNoValue) builder.replace_output(0, source);
  return source != kNoValue;
}

}  // namespace

bool computes_on_halves(const Node& node, const ops::Operator& op, const Types& types) {
  return std::any_of(node.inputs.begin(), node.inputs.end(),
                     [&](ValueId input) { return input != kNoValue && holds_halves(types[input]); }) &&
         dynamic_cast<const ops::DynamicOperator*>(&op) == nullptr && !ops::is_expansion(op) &&
         !is_among(node, kTypeBound);
}

bool compute_in_float32(ops::Builder& builder, const ops::Operator& op, const Types& types) {
  if (builder.node().op == "Cast") return skip_rounding(builder);
  if (!computes_on_halves(builder.node(), op, types) || moves_stored_halves(builder, op)) return false;
  const Node& node = builder.node();
  const bool rounds = needs_rounded_inputs(builder);
  ValueIds inputs = node.inputs;
  for (ValueId& input : inputs) {
    if (input == kNoValue || !holds_halves(builder.type(input))) continue;
    const ValueId source = rounds ? kNoValue : unrounded(builder, input);
    input = source != kNoValue ? source : cast(builder, input, DType::float32);
  }
  const ValueIds results = builder.add_node(node.op, inputs, node.attributes, output_count(node));
  for (size_t index = 0; index < results.size(); ++index) {
    if (node.outputs[index] != kNoValue)
      builder.replace_output(index, cast(builder, results[index], builder.type(node.outputs[index]).dtype));
  }
  return true;
}

}  // namespace lamina::compile
