// lamina.IntegerMatMul and lamina.IntegerConv, which all products of 8-bit integers lower to.

#include "kernels/dense/matmul.h"
#include "kernels/dense/strip.h"
#include "kernels/quantized/integer_rows.h"
#include "ops/quantized/families.h"
#include "ops/quantized/rules.h"
#include "ops/window.h"

namespace lamina::ops::quantized {
namespace {

class IntegerKernel : public KernelOperator {
 public:
  Packed choose_packing(const Packing& packing) override {
    const Tensor& b = packing.constants[kB];
    if (!b || b.size() == 0) return {};
    const kernels::Weights sizes = weights({.shape = b.shape()});
    if (b.size() != sizes.groups * sizes.columns * sizes.depth()) return {};
    packed_shape_ = Dims(b.shape().begin(), b.shape().end());
    return {.inputs = 1U << kB, .bytes = kernels::PackedBytes::bytes(sizes)};
  }

  void pack(const Packing& packing) override {
    if (is_packed()) packed_ = {weights(view_of(packing.constants[kB])), b_dtype_, packing.parallel_for};
  }

  Layout layout(const Operands& operands) const override {
    Layout layout{.unit_output = column_axis_};
    layout.unit_inputs.resize(operands.inputs.size(), Layout::kAny);
    layout.unit_inputs[kA] = depth_axis_;
    if (operands.has_input(kResidual)) layout.unit_inputs[kResidual] = column_axis_;
    return layout;
  }

  Work work(const Operands& operands, BoxSpan box) const override {
    const kernels::Weights sizes = weights({.shape = b_view(operands).shape});
    const int64_t columns = box[column_axis_].size();
    const int64_t rows = volume(box) / columns;
    const int64_t in_group = std::min(columns, sizes.columns);
    const auto depth = static_cast<double>(sizes.depth());
    const auto lanes = static_cast<double>(round_up(in_group, kernels::kPanel));
    const double row_cycles = 40 + depth / 8 + lanes * (depth / 28 + (activation_ ? 2 : 0.5));
    const double group_cycles =
        static_cast<double>(rows) * row_cycles + lanes * depth / (is_packed() ? 16 : 1);
    Work work{2 * static_cast<double>(volume(box)) * depth,
              static_cast<double>(ceil_div(columns, in_group)) * group_cycles,
              kernels::integer_scratch_bytes(rows, in_group, sizes.depth(), is_packed())};
    for (int axis = 0; axis < std::ssize(box); ++axis) {
      if (axis != column_axis_)
        work.splits.push_back({axis, axis == last_row_axis(box) ? kernels::kTileRows : 1});
    }
    // Threads that share the columns each gather all rows; the others each read all weights.
    work.splits.insert(columns > 4 * rows ? work.splits.begin() : work.splits.end(),
                       {column_axis_, kernels::kPanel});
    return work;
  }

 protected:
  virtual kernels::Weights weights(const View& b) const = 0;

  void define(Inference& node, Shape shape, int depth_axis, int column_axis) {
    depth_axis_ = depth_axis;
    column_axis_ = column_axis;
    check_bytes(node, kA, kAZero, "the input");
    check_bytes(node, kB, kBZero, "the weights");
    b_dtype_ = node.dtype(kB);
    check_dtype(node, kOffset, "the bias", {DType::int32});
    check_dtype(node, kYZero, "the output's zero point", {DType::int8, DType::uint8});
    require_single(node, kYZero, "y_zero_point");
    for (const size_t input : {kScale, kBias, kResidual})
      check_dtype(node, input, "a scale or a term", {DType::float32});
    for (size_t input = kAZero; input < node.input_count(); ++input) {
      if (!node.has_input(input)) continue;
      if (input > kScale && !node.has_input(kScale)) fail<ModelError>("input {} needs a scale", input);
      require_fits(node, node.shape(input), shape, "a scale, a zero point or a bias");
    }
    if (node.has_input(kResidual)) {
      node.require(
          equal(node.shape(kResidual, static_cast<int>(shape.size()))[column_axis], shape[column_axis]),
          "the residual must have all of the output's columns");
    }
    const DType dtype = node.has_input(kYZero)   ? node.dtype(kYZero)
                        : node.has_input(kScale) ? DType::float32
                                                 : DType::int32;
    const Attributes& attributes = node.attributes();
    if (attributes.has("activation")) {
      if (dtype != DType::float32)
        fail<ModelError>("an activation needs a float32 output, not {}", name_of(dtype));
      activation_ = kernels::activation_named(attributes.get_string("activation", ""),
                                              attributes.get_float("activation_alpha", 0),
                                              attributes.get_float("activation_beta", 0));
    }
    node.set_output(0, dtype, std::move(shape));
  }

  static void map_terms(const Operands& operands, AxisMap& map) {
    for (size_t input = kAZero; input < operands.inputs.size(); ++input) map.broadcast(operands, input);
  }

  kernels::IntegerProduct bind(const Call& call) const {
    const auto term = [&](size_t input) { return call.has_input(input) ? call.inputs[input] : View{}; };
    return {call.inputs[kA], b_view(call), packed_.data(), call.outputs[0], term(kAZero), term(kBZero),
            term(kOffset),   term(kScale), term(kBias),    term(kResidual), term(kYZero), activation_};
  }

  bool is_packed() const { return !packed_shape_.empty(); }
  View b_view(const Operands& operands) const {
    return is_packed() ? View{.dtype = b_dtype_, .shape = packed_shape_} : operands.inputs[kB];
  }

 private:
  int last_row_axis(BoxSpan box) const {
    const auto last = static_cast<int>(box.size()) - 1;
    return last == column_axis_ ? last - 1 : last;
  }

  int depth_axis_ = 0;
  int column_axis_ = 0;
  DType b_dtype_ = DType::undefined;
  kernels::Activation activation_;
  Dims packed_shape_;
  kernels::PackedBytes packed_;
};

class IntegerMatMul final : public IntegerKernel {
 public:
  void infer(Inference& node) override {
    if (node.rank(kA) < 2 || node.rank(kB) < 2) fail<ModelError>("the factors need at least two axes");
    const std::array factors{node.shape(kA), node.shape(kB)};
    const Shape shape = *infer_as(node, "MatMul", factors, {}).outputs[0].shape;
    if (node.has_input(kAZero) && node.rank(kAZero) > 0)
      node.require(equal(node.shape(kAZero).back(), 1), "a row has one zero point");
    define(node, shape, node.rank(kA) - 1, static_cast<int>(shape.size()) - 1);
  }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    for (const size_t input : {kA, kB}) {
      if (!operands.has_input(input)) continue;
      const View& factor = operands.inputs[input];
      const int depth_axis = factor.rank() - (input == kA ? 1 : 2);
      for (int axis = 0; axis < factor.rank(); ++axis) {
        if (axis != depth_axis && factor.shape[axis] != 1)
          map.input(input)[axis] = AxisUse::same(axis + operands.outputs[0].rank() - factor.rank());
      }
    }
    map_terms(operands, map);
  }

  void run(const Call& call) const override { kernels::integer_matmul(bind(call), call.box, call.scratch); }

 private:
  kernels::Weights weights(const View& b) const override { return kernels::matmul_weights(b); }
};

/// The params are the pads at the start of each spatial axis.
class IntegerConv final : public IntegerKernel {
 public:
  void infer(Inference& node) override {
    const std::array factors{node.shape(kA), node.shape(kB)};
    const Inference::Result conv = infer_as(node, "Conv", factors, node.attributes());
    for (const Expr pad : conv.params) node.add_param(pad);
    groups_ = node.attributes().get_int("group", 1);
    strides_ = list_attribute(node.attributes(), "strides", factors[0].size() - 2, 1);
    dilations_ = list_attribute(node.attributes(), "dilations", factors[0].size() - 2, 1);
    require_single(node, kAZero, "x_zero_point");
    define(node, *conv.outputs[0].shape, 1, 1);
  }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    const DimSpan filter = b_view(operands).shape;
    map.input(kA)[0] = AxisUse::same(0);
    if (groups_ > 1 && filter[1] > 0)
      map.input(kA)[1] = AxisUse::window(1, 1, 0, 0, filter[0] / groups_, filter[1]);
    for (int axis = 2; axis < std::ssize(filter); ++axis) {
      const int64_t pad = operands.params[axis - 2];
      map.input(kA)[axis] =
          AxisUse::window(axis, strides_[axis - 2], -pad, (filter[axis] - 1) * dilations_[axis - 2] - pad);
    }
    if (!is_packed()) map.input(kB)[0] = AxisUse::same(1);
    map_terms(operands, map);
  }

  void run(const Call& call) const override {
    kernels::integer_convolution(bind(call), {groups_, strides_, dilations_, call.params}, call.box,
                                 call.scratch);
  }

 private:
  kernels::Weights weights(const View& b) const override { return kernels::filter_weights(b, groups_); }

  int64_t groups_ = 1;
  Dims strides_;
  Dims dilations_;
};

}  // namespace

void register_integer_kernels(Registry& registry) {
  registry.add<IntegerMatMul>("lamina.IntegerMatMul", {2, kInputCount});
  registry.add<IntegerConv>("lamina.IntegerConv", {2, kInputCount});
}

}  // namespace lamina::ops::quantized
