// Views that reorder or repeat axes.
#include "ops/layout/families.h"
#include "ops/layout/rules.h"

namespace lamina::ops::layout {
namespace {

/// A view in which each axis of the input runs along one axis of the output, or has size 1.
class AxisView : public ViewOperator {
 public:
  void infer_values(Inference& node) const override { keep_all_elements(node, *this); }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    for (size_t axis = 0; axis < targets_.size(); ++axis) {
      if (follows(operands, axis)) map.input(0)[axis] = AxisUse::same(targets_[axis]);
    }
  }

  int64_t view(const Operands& operands, BoxSpan /*box*/, std::span<int64_t> strides) const override {
    std::fill(strides.begin(), strides.end(), 0);
    for (size_t axis = 0; axis < targets_.size(); ++axis) {
      if (follows(operands, axis)) strides[targets_[axis]] += operands.inputs[0].strides[axis];
    }
    return 0;
  }

 protected:
  Axes targets_;  ///< The output axis of each input axis.

 private:
  bool follows(const Operands& operands, size_t axis) const {
    return operands.inputs[0].shape[axis] == operands.outputs[0].shape[targets_[axis]];
  }
};

class Transpose final : public AxisView {
 public:
  void infer(Inference& node) override {
    const std::vector<int64_t> given = node.attributes().get_ints("perm");
    const Shape input = given.empty() ? node.shape(0) : node.shape(0, static_cast<int>(given.size()));
    const int rank = static_cast<int>(input.size());
    Axes sources = given.empty() ? first_axes(rank) : distinct_axes(given, rank);
    if (given.empty()) std::reverse(sources.begin(), sources.end());
    Shape shape;
    targets_.resize(rank);
    for (int axis = 0; axis < rank; ++axis) {
      shape.push_back(input[sources[axis]]);
      targets_[sources[axis]] = axis;
    }
    node.set_output(0, node.dtype(0), shape);
  }
};

class Expand final : public AxisView {
 public:
  void infer(Inference& node) override {
    const Shape target = list_input(node, 1, "shape");
    for (const Expr dim : target) node.require(less_equal(0, dim), "a dim to expand to must not be negative");
    const Shape shape = node.broadcast(node.shape(0), target);
    targets_ = first_axes(node.rank(0));
    for (int& axis : targets_) axis += static_cast<int>(shape.size()) - node.rank(0);
    node.set_output(0, node.dtype(0), shape);
  }
};

/// Input axis i runs along output axis `targets[i]`. Axes with one target give their diagonal.
class Diagonal final : public AxisView {
 public:
  void infer(Inference& node) override {
    const std::vector<int64_t> targets = node.attributes().get_ints("targets");
    const Shape input = node.shape(0, static_cast<int>(targets.size()));
    Shape shape;
    for (size_t axis = 0; axis < targets.size(); ++axis) {
      const int target = Inference::axis(targets[axis], static_cast<int>(shape.size()) + 1);
      if (target == static_cast<int>(shape.size())) shape.push_back(input[axis]);
      shape[target] = same_dim(node, shape[target], input[axis], "the axes of a diagonal must agree");
      targets_.push_back(target);
    }
    node.set_output(0, node.dtype(0), shape);
  }

  void infer_values(Inference& node) const override { node.move_elements(*this); }
};

}  // namespace
}  // namespace lamina::ops::layout

void lamina::ops::register_views(Registry& registry) {
  registry.add<layout::Transpose>("Transpose", {1, 1});
  registry.add<layout::Expand>("Expand", {2, 2});
  registry.add<layout::Diagonal>("lamina.Diagonal", {1, 1});
}
