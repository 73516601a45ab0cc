// Operators that keep the elements in their row-major order.
#include "ops/layout/families.h"
#include "ops/layout/reshape_target.h"
#include "ops/layout/rules.h"

namespace lamina::ops::layout {
namespace {

class Reshaping : public ViewOperator {
 public:
  void infer_values(Inference& node) const override { keep_all_elements(node, *this); }

  /// Drops a reshape that changes nothing or undoes another, which could cost a copy and coarsen regions.
  bool lower(Builder& builder) const override {
    const std::optional<Shape>& shape = builder.type(builder.node().outputs[0]).shape;
    ValueId source = builder.input(0);
    if (builder.type(source).shape != shape) source = reshaped_from(builder, source);
    if (source == kNoValue || builder.type(source).shape != shape) return false;
    builder.replace_output(0, source);
    return true;
  }

  void map_axes(const Operands& operands, AxisMap& map) const override { map.reshape(operands, 0); }

  bool can_view(const Operands& operands) const override {
    const View& input = operands.inputs[0];
    if (is_row_major(input.shape, input.strides)) return true;
    for (const AxisUse& run : runs(operands)) {
      if (run.kind != AxisUse::Kind::reshape) continue;
      int64_t expected = input.strides[run.input_end - 1];
      for (auto axis = run.input_end; axis-- > run.input_begin;) {
        if (input.shape[axis] != 1 && input.strides[axis] != expected) return false;
        expected *= input.shape[axis];
      }
    }
    return true;
  }

  int64_t view(const Operands& operands, BoxSpan box, std::span<int64_t> strides) const override {
    const View& input = operands.inputs[0];
    const DimSpan shape = operands.outputs[0].shape;
    std::fill(strides.begin(), strides.end(), 0);
    int64_t offset = 0;
    for (const AxisUse& run : runs(operands)) {
      int64_t first = 0;  // The box's first element, counted along the run.
      int64_t count = 1;
      const int64_t step = input.strides[run.input_end - 1];
      for (auto axis = run.axis_end; axis-- > run.axis;) {
        strides[axis] = count * step;
        first += box[axis].begin * count;
        count *= shape[axis];
      }
      // A tile's outer strides need not be the whole tensor's, so find where that element really is.
      offset -= first * step;
      for (auto axis = run.input_end; axis-- > run.input_begin;) {
        offset += first % input.shape[axis] * input.strides[axis];
        first /= input.shape[axis];
      }
    }
    return offset;
  }

 private:
  /// The runs of input and output axes that hold the same elements. An unchanged axis is a run by itself.
  static SmallVector<AxisUse> runs(const Operands& operands) {
    AxisMap map(operands);
    map.reshape(operands, 0);
    SmallVector<AxisUse> result;
    std::int8_t axis = 0;
    for (AxisUse use : map.input(0)) {
      if (use.kind == AxisUse::Kind::same) {
        use.axis_end = static_cast<std::int8_t>(use.axis + 1);
        use.input_begin = axis;
        use.input_end = static_cast<std::int8_t>(axis + 1);
      }
      if (use.kind != AxisUse::Kind::whole && use.input_begin == axis) result.push_back(use);
      ++axis;
    }
    return result;
  }
};

class Identity final : public Operator {
 public:
  void infer(Inference& node) override {
    node.output(0) = node.input(0);
    if (node.input(0).is_tensor()) node.shape(0);  // Blocks, like any other node, while the rank is unknown.
  }

  bool lower(Builder& builder) const override {
    builder.replace_output(0, builder.input(0));
    return true;
  }
};

class Reshape final : public Reshaping {
 public:
  void infer(Inference& node) override {
    const Shape target = list_input(node, 1, "shape");
    if (!node.input(0).shape) {
      const bool plain = std::all_of(target.begin(), target.end(), [](Expr d) { return proven(less(0, d)); });
      if (plain) {
        node.set_output(0, node.input(0).dtype, target);
      } else {
        node.set_unknown_dims(0, node.input(0).dtype, static_cast<int>(target.size()));
      }
    }
    node.set_output(0, node.dtype(0),
                    resolve_target(node, node.shape(0), target, node.attributes().get_flag("allowzero")));
  }
};

class Flatten final : public Reshaping {
 public:
  void infer(Inference& node) override {
    if (!node.input(0).shape) node.set_unknown_dims(0, node.input(0).dtype, 2);
    const std::span<const Expr> dims = node.shape(0);
    const int rank = node.rank(0);
    const int64_t given = node.attributes().get_int("axis", 1);
    const int axis = given == rank ? rank : Inference::axis(given, rank);
    node.set_output(0, node.dtype(0), {sym::product(dims.first(axis)), sym::product(dims.subspan(axis))});
  }
};

class Squeeze final : public Reshaping {
 public:
  void infer(Inference& node) override {
    const Shape& input = node.shape(0);
    Axes axes;
    if (node.has_input(1)) axes = distinct_axes(node.constant_ints(1), node.rank(0));
    if (axes.empty()) axes = unit_axes(node);
    Shape shape;
    for (int axis = 0; axis < node.rank(0); ++axis) {
      if (std::find(axes.begin(), axes.end(), axis) == axes.end()) {
        shape.push_back(input[axis]);
      } else {
        node.require(equal(input[axis], 1), "a squeezed axis must have size 1");
      }
    }
    node.set_output(0, node.dtype(0), shape);
  }

 private:
  static Axes unit_axes(const Inference& node) {
    Axes axes;
    for (int axis = 0; axis < node.rank(0); ++axis) {
      const Expr is_one = equal(node.shape(0)[axis], 1);
      if (is_one.is_constant() ? proven(is_one) : node.static_shape(0)[axis] == 1) axes.push_back(axis);
    }
    return axes;
  }
};

class Unsqueeze final : public Reshaping {
 public:
  void infer(Inference& node) override {
    Shape shape = node.shape(0);
    const std::vector<int64_t> given = node.constant_ints(1);
    const size_t rank = shape.size() + given.size();
    if (rank > kMaxRank) fail<UnsupportedError>("the result has rank {}; the limit is {}", rank, kMaxRank);
    Axes axes = distinct_axes(given, static_cast<int>(rank));
    std::sort(axes.begin(), axes.end());
    for (const int axis : axes) shape.insert(shape.begin() + axis, Expr(1));
    node.set_output(0, node.dtype(0), shape);
  }
};

}  // namespace
}  // namespace lamina::ops::layout

void lamina::ops::register_reshape(Registry& registry) {
  registry.add<layout::Identity>("Identity", {1, 1});
  registry.add<layout::Reshape>("Reshape", {2, 2});
  registry.add<layout::Flatten>("Flatten", {1, 1});
  registry.add<layout::Squeeze>("Squeeze", {1, 2});
  registry.add<layout::Unsqueeze>("Unsqueeze", {2, 2});
}
