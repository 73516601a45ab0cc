// Operators that place copies of their inputs in a larger tensor.
#include "kernels/copy.h"
#include "kernels/layout/pad.h"
#include "ops/joining.h"
#include "ops/layout/families.h"
#include "ops/layout/rules.h"

namespace lamina::ops::layout {
namespace {

using kernels::PadMode;

class Copying : public KernelOperator {
 public:
  Layout layout(const Operands& /*operands*/) const override { return {.follows_input = true}; }

  Work work(const Operands& /*operands*/, BoxSpan box) const override {
    return {.cycles = 0.25 * static_cast<double>(volume(box))};
  }
};

class Concat final : public Copying, public Joining {
 public:
  void infer(Inference& node) override {
    const DType dtype = node.common_dtype(0, node.input_count());
    size_t ranked = 0;
    while (ranked + 1 < node.input_count() && !node.input(ranked).shape) ++ranked;
    const int rank = node.rank(ranked);
    axis_ = Inference::axis(node.attributes().get_int("axis"), rank);
    Shape shape = node.shape(0, rank);
    for (size_t index = 1; index < node.input_count(); ++index) {
      const Shape part = node.shape(index, rank);
      for (int axis = 0; axis < rank; ++axis) {
        shape[axis] = axis == axis_ ? shape[axis] + part[axis]
                                    : same_dim(node, shape[axis], part[axis], "the other dims must agree");
      }
    }
    node.set_output(0, dtype, shape);
  }

  void infer_values(Inference& node) const override { node.move_elements(*this, ~std::uint32_t{0}); }

  bool lower(Builder& builder) const override {
    if (builder.node().inputs.size() > 1) return false;
    builder.replace_output(0, builder.input(0));
    return true;
  }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    int64_t start = 0;
    for (size_t index = 0; index < operands.inputs.size(); ++index) {
      map_same_axes(map, index);
      map.input(index)[axis_] = AxisUse::window(axis_, 1, -start, -start);
      start += operands.inputs[index].shape[axis_];
    }
  }

  int joined_axis() const override { return axis_; }

  void run(const Call& call) const override {
    const Interval range = call.box[axis_];
    Box box(call.box);
    View to = call.outputs[0];
    int64_t start = 0;
    for (const View& part : call.inputs) {
      box[axis_] = intersect({range.begin - start, range.end - start}, {0, part.shape[axis_]});
      to.origin = call.outputs[0].origin + start * to.strides[axis_] * size_of(to.dtype);
      const bool is_in_place = part.origin == to.origin &&
                               std::equal(part.strides.begin(), part.strides.end(), to.strides.begin());
      if (!box[axis_].empty() && !is_in_place) kernels::copy_box(part, to, box);
      start += part.shape[axis_];
    }
  }

 private:
  int axis_ = 0;
};

class Tile final : public Copying {
 public:
  void infer(Inference& node) override {
    const Shape repeats = list_input(node, 1, "repeats");
    Shape shape = node.shape(0, static_cast<int>(repeats.size()));
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      node.require(less_equal(0, repeats[axis]), "a number of repeats must not be negative");
      broadcasts_ = broadcasts_ && (shape[axis] == 1 || repeats[axis] == 1);
      shape[axis] = shape[axis] * repeats[axis];
    }
    node.set_output(0, node.dtype(0), shape);
  }

  bool lower(Builder& builder) const override {
    if (!broadcasts_) return false;
    const Shape shape = *builder.type(builder.node().outputs[0]).shape;
    builder.replace_output(0, builder.add("Expand", {builder.input(0), builder.ints(shape)}));
    return true;
  }

  void infer_values(Inference& node) const override { keep_all_elements(node, *this); }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    map_same_axes(map, 0);
    for (int axis = 0; axis < operands.inputs[0].rank(); ++axis) {
      if (operands.inputs[0].shape[axis] == operands.outputs[0].shape[axis]) continue;
      map.input(0)[axis] = AxisUse::window(axis, 1, 0, 0, 1, 1, Edge::wrap);
    }
  }

  void run(const Call& call) const override {
    SmallVector<kernels::PadAxis> axes;
    for (const int64_t dim : call.inputs[0].shape) axes.push_back({0, {0, dim}});
    kernels::pad(call.inputs[0], call.outputs[0], call.box, axes, PadMode::wrap, nullptr);
  }

 private:
  bool broadcasts_ = true;  ///< Only axes of size 1 are repeated, so a view will do.
};

/// The params are the pads before and after each axis. Negative pads crop, before any border is made.
class Pad final : public Copying {
 public:
  void infer(Inference& node) override {
    mode_ = choice<PadMode>(node.attributes(), "mode", {"constant", "edge", "reflect", "wrap"});
    Shape shape = node.shape(0);
    const int rank = node.rank(0);
    if (node.has_input(3) && !node.input(3).constant) node.set_unknown_dims(0, node.dtype(0), rank);
    const Axes axes = node.has_input(3) ? distinct_axes(node.constant_ints(3), rank) : first_axes(rank);
    const Shape given = list_input(node, 1, "pads", 2 * axes.size());
    check_value(node);

    Shape pads(2 * shape.size(), Expr(0));
    for (size_t i = 0; i < axes.size(); ++i) {
      const Expr before = pads[2 * axes[i]] = given[i];
      const Expr after = pads[2 * axes[i] + 1] = given[axes.size() + i];
      const Expr kept = shape[axes[i]] + min(before, 0) + min(after, 0);
      const Expr dim = shape[axes[i]] = shape[axes[i]] + before + after;
      node.require(less_equal(0, dim), "negative pads must not remove more than there is");
      if (mode_ != PadMode::constant) {
        node.require(logical_or(less(0, kept), equal(dim, 0)), "an empty axis has no border to repeat");
      }
    }
    for (const Expr pad : pads) node.add_param(pad);
    node.set_output(0, node.dtype(0), shape);
  }

  void infer_values(Inference& node) const override { node.move_elements(*this, 0b101); }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    constexpr std::array kEdges{Edge::nothing, Edge::nearest, Edge::reflect, Edge::wrap};
    map_same_axes(map, 0);
    for (int axis = 0; axis < operands.inputs[0].rank(); ++axis) {
      const int64_t before = operands.params[2 * axis];
      const int64_t after = operands.params[2 * axis + 1];
      if (before == 0 && after == 0) continue;
      // A window's edges are the input's own, so it cannot describe the border of a cropped axis.
      const bool borders_crop = mode_ != PadMode::constant && std::min(before, after) < 0 &&  //
                                std::max(before, after) > 0;
      const Interval kept = pad_axis(operands, axis).kept;
      map.input(0)[axis] =
          borders_crop ? AxisUse::fixed(kept.begin, kept.end - 1)
                       : AxisUse::window(axis, 1, -before, -before, 1, 1, kEdges[static_cast<size_t>(mode_)]);
    }
  }

  void run(const Call& call) const override {
    SmallVector<kernels::PadAxis> axes;
    for (int axis = 0; axis < call.inputs[0].rank(); ++axis) axes.push_back(pad_axis(call, axis));
    const int64_t zero = 0;
    const void* value = has_value_ ? static_cast<const void*>(call.inputs[2].origin) : &zero;
    kernels::pad(call.inputs[0], call.outputs[0], call.box, axes, mode_, value);
  }

 private:
  void check_value(Inference& node) {
    if (!node.has_input(2)) return;
    has_value_ = mode_ == PadMode::constant && !proven(has_no_elements(node.shape(2)));
    if (!has_value_) return node.consume(2);
    require_one_element(node, 2, "constant_value");
    if (node.dtype(2) != node.dtype(0)) {
      fail<ModelError>("'constant_value' is {}, but the data is {}", name_of(node.dtype(2)),
                       name_of(node.dtype(0)));
    }
  }

  static kernels::PadAxis pad_axis(const Operands& operands, int axis) {
    const int64_t before = operands.params[2 * axis];
    const int64_t after = operands.params[2 * axis + 1];
    return {before,
            {std::max<int64_t>(-before, 0), operands.inputs[0].shape[axis] + std::min<int64_t>(after, 0)}};
  }

  PadMode mode_ = PadMode::constant;
  bool has_value_ = false;
};

}  // namespace
}  // namespace lamina::ops::layout

void lamina::ops::register_concat(Registry& registry) {
  registry.add<layout::Concat>("Concat", {1, Arity::kMany});
  registry.add<layout::Tile>("Tile", {2, 2});
  registry.add<layout::Pad>("Pad", {2, 4});
}
