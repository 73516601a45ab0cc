#include "formats/onnx/old_opsets.h"

#include <algorithm>
#include <cmath>

#include "formats/onnx/rewrite.h"
#include "formats/onnx/schemas.h"

namespace lamina::formats::onnx {
namespace {

void refuse(const Rewrite& r) { r.node.op = text("{}-{}", r.node.op, r.opset); }

void axes_to_input(const Rewrite& r) {
  // An empty list meant the same as none.
  if (r.node.op != "Unsqueeze" && r.node.attributes.get_ints("axes").empty()) r.node.attributes.erase("axes");
  r.move_list_to_input("axes", 1);
}

/// Gives the second input trailing axes of size 1, so that its first axis meets `axis` of the first input.
/// Ranks are not known yet; this shape arithmetic is folded away once they are.
void align_second_input(const Rewrite& r, int64_t axis) {
  if (axis < -kMaxRank || axis > kMaxRank) fail<ModelError>("the axis {} is out of range", axis);
  const ValueId from_axis =
      axis < 0 ? r.ints({-axis}) : r.emit("Sub", {r.rank_of(r.input(0)), r.ints({axis})});
  const ValueId missing = r.emit("Max", {r.emit("Sub", {from_axis, r.rank_of(r.input(1))}), r.ints({0})});
  const ValueId ones = r.emit("Expand", {r.ints({1}), missing});
  const ValueId shape = r.emit("Concat", {r.emit("Shape", {r.input(1)}), ones}, {{"axis", int64_t{0}}});
  r.set_input(1, r.emit("Reshape", {r.input(1), shape}, {{"allowzero", int64_t{1}}}));
}

void broadcast(const Rewrite& r) {
  const bool has_axis = r.node.attributes.has("axis");
  const int64_t axis = r.take_int("axis", 0);
  if (r.take_int("broadcast", 0) != 0 && has_axis) align_second_input(r, axis);
}

void batch_normalization(const Rewrite& r) {
  Node& node = r.node;
  node.attributes.erase("is_test");
  while (node.outputs.size() > 1 && node.outputs.back() == kNoValue) node.outputs.pop_back();
  // The further outputs exist only in training.
  if (node.outputs.size() > 1) return refuse(r);
  if (r.take_int("spatial", 1) != 0 || r.opset < 7) return;
  // Statistics for each position have the shape of one sample, and so broadcast as they are.
  const ValueId epsilon = r.real_like_data(r.take_float("epsilon", 1e-5F));
  const ValueId deviation = r.emit("Sqrt", {r.emit("Add", {r.input(4), epsilon})});
  const ValueId centred = r.emit("Sub", {r.input(0), r.input(3)});
  const ValueId scaled = r.emit("Mul", {centred, r.emit("Div", {r.input(1), deviation})});
  r.become("Add", {scaled, r.input(2)});
}

/// In the float8 types that have no negative zero, an infinity became NaN even when saturating.
void cast(const Rewrite& r) {
  if (r.opset < 6) return refuse(r);
  const std::optional<DType> to = dtype_from_code(r.node.attributes.get_int("to", 0));
  if (to != DType::float8_e4m3fnuz && to != DType::float8_e5m2fnuz) return;
  const ValueId wide = r.emit("Cast", {r.input(0)}, {{"to", static_cast<int64_t>(DType::float64)}});
  const ValueId nan = r.graph.add_constant(scalar(DType::float64, NAN));
  r.set_input(0, r.emit("Where", {r.emit("IsInf", {wide}), nan, wide}));
}

void clip(const Rewrite& r) {
  r.move_float_to_input("min", 1);
  r.move_float_to_input("max", 2);
}

void concat(const Rewrite& r) { r.set_default("axis", int64_t{1}); }

void dft(const Rewrite& r) {
  r.set_input(2, r.graph.add_constant(tensor_of_ints(DType::int64, {}, Dims{r.take_int("axis", 1)})));
}

void dropout(const Rewrite& r) {
  Node& node = r.node;
  node.attributes = {};
  if (r.opset >= 10 || node.outputs.size() != 2 || node.outputs[1] == kNoValue) return;
  // The mask had the dtype of the data.
  const ValueId mask = r.graph.add_value();
  r.graph.nodes.push_back({"Dropout", node.label, node.inputs, {node.outputs[0], mask}});
  node = {"CastLike", node.label, {mask, r.input(0)}, {node.outputs[1]}};
}

void grid_sample(const Rewrite& r) {
  r.rename_mode("bilinear", "linear");
  r.rename_mode("bicubic", "cubic");
}

/// Scale and bias had one element a group, and now have one a channel.
void group_normalization(const Rewrite& r) {
  const ValueId groups = r.ints({r.node.attributes.get_int("num_groups")});
  const ValueId channels = r.emit("Shape", {r.input(0)}, {{"start", int64_t{1}}, {"end", int64_t{2}}});
  const ValueId shape = r.emit("Concat", {groups, r.emit("Div", {channels, groups})}, {{"axis", int64_t{0}}});
  for (const size_t index : {1, 2}) {
    const ValueId column = r.emit("Unsqueeze", {r.input(index), r.ints({1})});
    r.set_input(index, r.emit("Reshape", {r.emit("Expand", {column, shape}), r.ints({-1})}));
  }
}

/// A negative index was out of range, and now counts from the back.
void one_hot(const Rewrite& r) {
  const ValueId indices = r.emit("Cast", {r.input(0)}, {{"to", static_cast<int64_t>(DType::int64)}});
  const auto number = [&](int64_t value) {
    return r.graph.add_constant(tensor_of_ints(DType::int64, {}, Dims{value}));
  };
  r.set_input(0, r.emit("Where", {r.emit("Less", {indices, number(0)}), number(INT32_MAX), indices}));
}

void pad(const Rewrite& r) {
  if (r.opset < 2) return refuse(r);
  r.move_list_to_input("pads", 1);
  if (const float value = r.take_float("value", 0); value != 0) r.set_input(2, r.real_like_data(value));
}

/// Upsample, and Resize before opset 11.
void resize_by_scales(const Rewrite& r) {
  Node& node = r.node;
  ValueId scales = kNoValue;
  if (r.opset < 7) {
    const float factors[] = {1, 1, r.take_float("height_scale", 1), r.take_float("width_scale", 1)};
    scales = r.graph.add_constant(float_list(factors));
  } else if (r.opset < 9) {
    scales = r.graph.add_constant(float_list(node.attributes.get_floats("scales")));
    node.attributes.erase("scales");
  } else {
    scales = r.input(1);
  }
  bool may_shrink = node.op == "Resize";
  if (const Tensor& known = r.graph.values[scales].constant; known && known.size() <= kMaxRank) {
    const std::vector<double> factors = to_doubles(known);
    may_shrink &= std::any_of(factors.begin(), factors.end(), [](double factor) { return factor < 1; });
  }

  node.op = "Resize";
  node.inputs = {r.input(0), kNoValue, scales};
  r.rename_mode("bilinear", "linear");
  r.set_default("coordinate_transformation_mode", "asymmetric");
  if (node.attributes.has("nearest_mode")) return;
  node.attributes.set("nearest_mode", "floor");
  if (!may_shrink || node.attributes.get_string("mode", "nearest") != "nearest") return;
  // Positions were rounded down on an axis that grows, but up on one that shrinks.
  const ValueId one = r.real(1);
  const ValueId grown =
      r.emit("Resize", {r.input(0), kNoValue, r.emit("Max", {scales, one})}, node.attributes);
  node.inputs = {grown, kNoValue, r.emit("Min", {scales, one})};
  node.attributes.set("nearest_mode", "ceil");
}

void resize(const Rewrite& r) {
  if (r.opset < 11) return resize_by_scales(r);
  // The roi and the scales could not be left out, so an empty tensor stood for none.
  for (const size_t index : {1, 2}) {
    if (r.node.input(index) == kNoValue) continue;
    const Tensor& known = r.graph.values[r.input(index)].constant;
    if (known && known.size() == 0) r.set_input(index, kNoValue);
  }
}

void roi_align(const Rewrite& r) { r.set_default("coordinate_transformation_mode", "output_half_pixel"); }

/// Every operand had a leading batch axis, so the node becomes a scan over that axis of a scan.
void scan(const Rewrite& r) {
  Node& node = r.node;
  const int64_t own = std::ssize(node.inputs) - node.captures - 1;
  if (own < 1) fail<ModelError>("it has nothing to scan");
  if (node.inputs[0] != kNoValue) {
    node.op = "Scan-8 with sequence_lens";
    return;
  }
  node.inputs.erase(node.inputs.begin());
  Node inner = node;
  inner.attributes.erase("directions");
  inner.attributes.set("scan_input_directions", node.attributes.get_ints("directions"));
  Graph body;
  for (ValueId& input : inner.inputs) input = body.inputs.emplace_back(body.add_value());
  for (ValueId& output : inner.outputs) output = body.outputs.emplace_back(body.add_value());
  body.nodes.push_back(std::move(inner));
  node.attributes = {{"num_scan_inputs", own}};
  node.subgraphs = {std::make_shared<const Graph>(std::move(body))};
}

void slice(const Rewrite& r) {
  r.move_list_to_input("starts", 1);
  r.move_list_to_input("ends", 2);
  r.move_list_to_input("axes", 3);
}

void softmax(const Rewrite& r) {
  const int64_t axis = r.node.attributes.get_int("axis", 1);
  r.node.attributes.set("axis", axis);
  if (axis != -1) r.node.attributes.set("flatten", int64_t{1});
}

void split(const Rewrite& r) {
  if (r.node.attributes.get_ints("split").empty()) r.node.attributes.erase("split");
  r.move_list_to_input("split", 1);
  if (r.node.input(1) == kNoValue) r.node.attributes.set("num_outputs", int64_t{std::ssize(r.node.outputs)});
}

void top_k(const Rewrite& r) {
  r.set_input(1, r.ints({r.node.attributes.get_int("k")}));
  r.node.attributes.erase("k");
}

void recurrent(const Rewrite& r) { r.node.attributes.erase("output_sequence"); }
void prelu(const Rewrite& r) { align_second_input(r, 1); }
void reshape(const Rewrite& r) { r.move_list_to_input("shape", 1); }
void scatter(const Rewrite& r) { r.node.op = "ScatterElements"; }

constexpr int64_t kRemoved = kNewestOpset + 1;

constexpr Change kChanges[] = {
    {"Add", 7, broadcast, "axis broadcast"},
    {"And", 7, broadcast, "axis broadcast"},
    {"BatchNormalization", 14, batch_normalization, "is_test spatial"},
    {"Cast", 24, cast},
    {"Clip", 11, clip, "min max"},
    {"Concat", 4, concat},
    {"DFT", 20, dft, "axis"},
    {"Div", 7, broadcast, "axis broadcast"},
    {"Dropout", 12, dropout, "is_test ratio"},
    {"Equal", 7, broadcast, "axis broadcast"},
    {"GRU", 7, recurrent, "output_sequence"},
    {"Gemm", 7, broadcast, "broadcast"},
    {"Greater", 7, broadcast, "axis broadcast"},
    {"GridSample", 20, grid_sample},
    {"GroupNormalization", 21, group_normalization},
    {"Hardmax", 13, softmax},
    {"LSTM", 7, recurrent, "output_sequence"},
    {"Less", 7, broadcast, "axis broadcast"},
    {"LogSoftmax", 13, softmax},
    {"MeanVarianceNormalization", 9, refuse, "across_channels normalize_variance"},
    {"Mul", 7, broadcast, "axis broadcast"},
    {"OneHot", 11, one_hot},
    {"Or", 7, broadcast, "axis broadcast"},
    {"PRelu", 7, prelu},
    {"Pad", 11, pad, "paddings pads value"},
    {"Pow", 7, broadcast, "axis broadcast"},
    {"RNN", 7, recurrent, "output_sequence"},
    {"ReduceL1", 18, axes_to_input, "axes"},
    {"ReduceL2", 18, axes_to_input, "axes"},
    {"ReduceLogSum", 18, axes_to_input, "axes"},
    {"ReduceLogSumExp", 18, axes_to_input, "axes"},
    {"ReduceMax", 18, axes_to_input, "axes"},
    {"ReduceMean", 18, axes_to_input, "axes"},
    {"ReduceMin", 18, axes_to_input, "axes"},
    {"ReduceProd", 18, axes_to_input, "axes"},
    {"ReduceSum", 13, axes_to_input, "axes"},
    {"ReduceSumSquare", 18, axes_to_input, "axes"},
    {"Reshape", 5, reshape, "shape"},
    {"Resize", 13, resize},
    {"RoiAlign", 16, roi_align},
    {"Scan", 9, scan, "directions"},
    {"Scatter", kRemoved, scatter, "axis"},
    {"Slice", 10, slice, "axes ends starts"},
    {"Softmax", 13, softmax},
    {"Split", 18, split, "split"},
    {"Squeeze", 13, axes_to_input, "axes"},
    {"Sub", 7, broadcast, "axis broadcast"},
    {"Tile", 6, refuse},
    {"TopK", 10, top_k, "k"},
    {"Unsqueeze", 13, axes_to_input, "axes"},
    {"Upsample", kRemoved, resize_by_scales, "height_scale mode scales width_scale"},
    {"Xor", 7, broadcast, "axis broadcast"},
};

const Change* find_change(std::string_view op, int64_t opset) {
  for (const auto changes : {std::span<const Change>(kChanges), experimental_operators()}) {
    for (const Change& change : changes) {
      if (opset < change.opset && change.op == op) return &change;
    }
  }
  return nullptr;
}

/// An attribute that the standard does not give the operator. Nobody can say what it was meant to change.
const std::string* unknown_attribute(const Node& node, const Change* change) {
  if (node.attributes.entries().empty()) return nullptr;
  const Schema* schema = find_schema(node.op);
  if (schema == nullptr && change == nullptr) return nullptr;
  for (const auto& [name, value] : node.attributes.entries()) {
    // Two underscores mark a tool's own note. Schemas leave out the one attribute that is a type.
    if (name.starts_with("__") || (node.op == "Optional" && name == "type")) continue;
    if (schema != nullptr && schema->attribute_kind(name)) continue;
    if (change == nullptr ||
        text(" {} ", change->old_attributes).find(text(" {} ", name)) == std::string::npos)
      return &name;
  }
  return nullptr;
}

}  // namespace

void append_in_newest_form(Graph& graph, Node node, int64_t opset) {
  if (opset < 1) fail<ModelError>("there is no ONNX opset {}", opset);
  if (opset > kNewestOpset) {
    fail<UnsupportedError>(
        "ONNX opset {} is newer than Lamina knows; export the model with opset {} or lower", opset,
        kNewestOpset);
  }
  if (opset < 6) node.attributes.erase("consumed_inputs");
  const Change* change = find_change(node.op, opset);
  if (const std::string* name = unknown_attribute(node, change)) {
    node.op = text("{}-{} with the unknown attribute '{}'", node.op, opset, *name);
  } else if (change != nullptr) {
    change->rewrite({graph, node, opset});
  }
  graph.nodes.push_back(std::move(node));
}

Tensor float_list(std::span<const float> values) {
  Tensor tensor(DType::float32, {std::ssize(values)});
  std::copy(values.begin(), values.end(), tensor.data<float>());
  return tensor;
}

}  // namespace lamina::formats::onnx
