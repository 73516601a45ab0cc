#include "formats/onnx/old_opsets.h"

#include <algorithm>

#include "base/error.h"
#include "base/tensor.h"

namespace lamina::formats::onnx {
namespace {

/// One old node on its way to the newest form. Helper nodes are appended at once, so they come before it.
struct Rewrite {
  Graph& graph;
  Node& node;
  int64_t opset;

  ValueId input(size_t index) const {
    if (node.input(index) == kNoValue) fail<ModelError>("input {} is missing", index);
    return node.inputs[index];
  }

  void set_input(size_t index, ValueId value) const {
    if (node.inputs.size() <= index) node.inputs.resize(index + 1, kNoValue);
    node.inputs[index] = value;
  }

  ValueId emit(std::string op, ValueIds inputs, Attributes attributes = {}) const {
    const ValueId result = graph.add_value();
    graph.nodes.push_back({std::move(op), node.label, std::move(inputs), {result}, std::move(attributes)});
    return result;
  }

  ValueId ints(std::initializer_list<int64_t> values) const { return graph.add_constant(int_list(values)); }
  ValueId real(float value) const { return graph.add_constant(scalar(DType::float32, value)); }
  /// A scalar with the dtype of the first input, which is not known yet.
  ValueId real_like_data(float value) const { return emit("CastLike", {real(value), input(0)}); }
  ValueId rank_of(ValueId value) const { return emit("Shape", {emit("Shape", {value})}); }

  /// Returns the attribute, which the newest form does not have.
  int64_t take_int(std::string_view name, int64_t fallback) const {
    const int64_t value = node.attributes.get_int(name, fallback);
    node.attributes.erase(name);
    return value;
  }

  float take_float(std::string_view name, float fallback) const {
    const float value = node.attributes.get_float(name, fallback);
    node.attributes.erase(name);
    return value;
  }

  void move_list_to_input(std::string_view name, size_t index) const {
    if (!node.attributes.has(name)) return;
    set_input(index, graph.add_constant(int_list(node.attributes.get_ints(name))));
    node.attributes.erase(name);
  }

  void move_float_to_input(std::string_view name, size_t index) const {
    if (node.attributes.has(name)) set_input(index, real_like_data(take_float(name, 0)));
  }

  void rename_mode(std::string_view from, std::string to) const {
    if (node.attributes.get_string("mode", "") == from) node.attributes.set("mode", std::move(to));
  }
};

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
  node = {"Add", node.label, {scaled, r.input(2)}, node.outputs};
}

void clip(const Rewrite& r) {
  r.move_float_to_input("min", 1);
  r.move_float_to_input("max", 2);
}

void concat(const Rewrite& r) { r.node.attributes.set("axis", r.node.attributes.get_int("axis", 1)); }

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
  node.attributes.set("coordinate_transformation_mode", "asymmetric");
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

void roi_align(const Rewrite& r) {
  r.node.attributes.set("coordinate_transformation_mode", "output_half_pixel");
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

struct Change {
  std::string_view op;
  int64_t opset;  ///< The first in which the operator needs no rewriting.
  void (*rewrite)(const Rewrite&);
};

constexpr int64_t kRemoved = kNewestOpset + 1;

constexpr Change kChanges[] = {
    {"Add", 7, broadcast},
    {"And", 7, broadcast},
    {"BatchNormalization", 14, batch_normalization},
    {"Cast", 6, refuse},
    {"Clip", 11, clip},
    {"Concat", 4, concat},
    {"DFT", 20, dft},
    {"Div", 7, broadcast},
    {"Dropout", 12, dropout},
    {"Equal", 7, broadcast},
    {"GRU", 7, recurrent},
    {"Gemm", 7, broadcast},
    {"Greater", 7, broadcast},
    {"GridSample", 20, grid_sample},
    {"GroupNormalization", 21, group_normalization},
    {"Hardmax", 13, softmax},
    {"LSTM", 7, recurrent},
    {"Less", 7, broadcast},
    {"LogSoftmax", 13, softmax},
    {"Mul", 7, broadcast},
    {"Or", 7, broadcast},
    {"PRelu", 7, prelu},
    {"Pad", 11, pad},
    {"Pow", 7, broadcast},
    {"RNN", 7, recurrent},
    {"ReduceL1", 18, axes_to_input},
    {"ReduceL2", 18, axes_to_input},
    {"ReduceLogSum", 18, axes_to_input},
    {"ReduceLogSumExp", 18, axes_to_input},
    {"ReduceMax", 18, axes_to_input},
    {"ReduceMean", 18, axes_to_input},
    {"ReduceMin", 18, axes_to_input},
    {"ReduceProd", 18, axes_to_input},
    {"ReduceSum", 13, axes_to_input},
    {"ReduceSumSquare", 18, axes_to_input},
    {"Reshape", 5, reshape},
    {"Resize", 13, resize},
    {"RoiAlign", 16, roi_align},
    {"Scan", 9, refuse},
    {"Scatter", kRemoved, scatter},
    {"Slice", 10, slice},
    {"Softmax", 13, softmax},
    {"Split", 18, split},
    {"Squeeze", 13, axes_to_input},
    {"Sub", 7, broadcast},
    {"Tile", 6, refuse},
    {"TopK", 10, top_k},
    {"Unsqueeze", 13, axes_to_input},
    {"Upsample", kRemoved, resize_by_scales},
    {"Xor", 7, broadcast},
};

}  // namespace

void append_in_newest_form(Graph& graph, Node node, int64_t opset) {
  if (opset < 1) fail<ModelError>("there is no ONNX opset {}", opset);
  if (opset > kNewestOpset) {
    fail<UnsupportedError>(
        "ONNX opset {} is newer than Lamina knows; export the model with opset {} or lower", opset,
        kNewestOpset);
  }
  if (opset < 6) node.attributes.erase("consumed_inputs");
  const Change* change = std::find_if(std::begin(kChanges), std::end(kChanges), [&](const Change& candidate) {
    return opset < candidate.opset && candidate.op == node.op;
  });
  if (change != std::end(kChanges)) change->rewrite({graph, node, opset});
  graph.nodes.push_back(std::move(node));
}

Tensor float_list(std::span<const float> values) {
  Tensor tensor(DType::float32, {std::ssize(values)});
  std::copy(values.begin(), values.end(), tensor.data<float>());
  return tensor;
}

}  // namespace lamina::formats::onnx
