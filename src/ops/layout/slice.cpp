// Operators that take a regular part of a tensor.
#include "ops/layout/families.h"
#include "ops/layout/rules.h"

namespace lamina::ops::layout {
namespace {

/// No axis is this long.
constexpr int64_t kInfinite = int64_t{1} << 62;
/// Exporters write numbers from about here on, INT32_MAX for one, to mean "to the end".
constexpr int64_t kHuge = 1'000'000'000;

/// The indices first, first + step, ... of one axis. `first` means nothing if `count` is 0.
struct Progression {
  Expr first;
  Expr count;
};

/// An equivalent bound that stays clear of the ends of int64.
Expr tame_bound(Inference& node, Expr bound, Expr dim) {
  const Expr before_start = -dim - 1;
  if (!bound.is_constant()) {
    return node.surroundings().is_from_input_sizes(bound) ? bound : max(min(bound, dim), before_start);
  }
  const int64_t size = bound.value() < 0 ? -(bound.value() + 1) : bound.value();
  const bool beyond =
      size >= kInfinite ||
      (size >= kHuge - 1 && node.assume(less_equal(dim, size), "an axis is shorter than a huge Slice bound"));
  if (!beyond) return bound;
  return bound.value() < 0 ? before_start : dim;
}

Expr count_steps(Expr distance, Expr step) {
  if (step.is_constant() && step.value() >= kInfinite) return less(0, distance);
  return max(floor_div(distance - 1, step) + 1, 0);
}

/// A form of `value` that is right where `condition` holds, and perhaps shorter.
Expr assuming(Inference& node, Expr condition, Expr value) {
  if (condition.is_constant() || !node.surroundings().is_from_input_sizes(condition)) return value;
  sym::Context& context = node.surroundings().context();
  const sym::Context::Scope scope(context);
  const Expr narrowed = context.learn(condition) ? context.refresh(value) : value;
  return printed_size(narrowed) < printed_size(value) ? narrowed : value;
}

// Both leave out the clamps that only matter when the result is empty anyway.
Progression forward(Inference& node, Expr dim, Expr start, Expr end, Expr step) {
  const Expr stop = select(less(end, 0), end + dim, min(end, dim));
  const Expr from_end = less(start, 0);
  const Expr distance = select(from_end, assuming(node, from_end, min(stop - start - dim, stop)),
                               assuming(node, logical_not(from_end), stop - start));
  return {select(from_end, max(start + dim, 0), start), count_steps(distance, step)};
}

Progression backward(Expr dim, Expr start, Expr end, Expr step) {
  const Expr last = dim - 1;
  const Expr first = start == -1 ? last : min(select(less(start, 0), max(start + dim, 0), start), last);
  const Expr stop = select(less(end, 0), max(end + dim, -1), end);
  return {first, count_steps(first - stop, step)};
}

Progression slice_axis(Inference& node, Expr dim, Expr start, Expr end, Expr step) {
  start = tame_bound(node, start, dim);
  end = tame_bound(node, end, dim);
  node.require(not_equal(step, 0), "a step must not be 0");
  const Expr rises = less_equal(0, step);  // Unlike `0 < step`, it subtracts nothing that could overflow.
  if (proven(rises)) return forward(node, dim, start, end, step);
  const Expr size = max(max(step, -max(step, -kInfinite)), 1);
  const Progression down = backward(dim, start, end, size);
  if (refuted(rises)) return down;
  const Progression up = forward(node, dim, start, end, size);
  return {select(rises, up.first, down.first), select(rises, up.count, down.count)};
}

/// A view of a progression along each of some axes. The params are the first index and the step of each.
class Strided : public ViewOperator {
 public:
  void infer_values(Inference& node) const override { node.move_elements(*this); }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    map_same_axes(map, 0);
    for (size_t i = 0; i < axes_.size(); ++i) {
      const int axis = axes_[i];
      const int64_t first = operands.params[2 * i];
      const bool is_all = first == 0 && operands.outputs[0].shape[axis] == operands.inputs[0].shape[axis];
      if (!is_all) map.input(0)[axis] = AxisUse::window(axis, step(operands, i), first, first);
    }
  }

  int64_t view(const Operands& operands, BoxSpan /*box*/, std::span<int64_t> strides) const override {
    std::copy(operands.inputs[0].strides.begin(), operands.inputs[0].strides.end(), strides.begin());
    int64_t offset = 0;
    for (size_t i = 0; i < axes_.size(); ++i) {
      offset += operands.params[2 * i] * strides[axes_[i]];
      strides[axes_[i]] *= step(operands, i);
    }
    return offset;
  }

 protected:
  void add_axis(Inference& node, int axis, Expr first, Expr step) {
    axes_.push_back(axis);
    node.add_param(first);
    node.add_param(step);
  }

 private:
  /// A step that is never taken may be large enough to overflow a stride.
  int64_t step(const Operands& operands, size_t i) const {
    return operands.outputs[0].shape[axes_[i]] > 1 ? operands.params[2 * i + 1] : 1;
  }

  Axes axes_;
};

class Slice final : public Strided {
 public:
  void infer(Inference& node) override {
    Shape shape = node.shape(0);
    const int rank = node.rank(0);
    if (node.has_input(3) && !node.input(3).constant) node.set_unknown_dims(0, node.dtype(0), rank);
    std::vector<int64_t> given;
    if (node.has_input(3)) given = node.constant_ints(3);
    const Shape starts = node.has_input(3) ? list_input(node, 1, "starts", given.size())  //
                                           : list_input(node, 1, "starts");
    const size_t count = starts.size();
    while (given.size() < count) given.push_back(static_cast<int64_t>(given.size()));
    const Axes axes = distinct_axes(given, rank);
    const Shape ends = list_input(node, 2, "ends", count);
    const Shape steps = node.has_input(4) ? list_input(node, 4, "steps", count) : Shape(count, Expr(1));
    for (size_t i = 0; i < count; ++i) {
      const Progression taken = slice_axis(node, shape[axes[i]], starts[i], ends[i], steps[i]);
      shape[axes[i]] = taken.count;
      add_axis(node, axes[i], taken.first, max(steps[i], -kInfinite));
    }
    node.set_output(0, node.dtype(0), shape);
  }
};

/// See `narrow`. Unlike Slice it never clamps, so the result's dim is the very expression that was asked for.
class Narrow final : public Strided {
 public:
  void infer(Inference& node) override {
    Shape shape = node.shape(0);
    const int axis = Inference::axis(node.attributes().get_int("axis"), node.rank(0));
    const Shape range = list_input(node, 1, "range", 2);
    shape[axis] = range[1];
    add_axis(node, axis, range[0], 1);
    node.set_output(0, node.dtype(0), shape);
  }
};

class Split final : public Operator {
 public:
  void infer(Inference& node) override {
    Shape shape = node.shape(0);
    axis_ = Inference::axis(node.attributes().get_int("axis", 0), node.rank(0));
    sizes_ = node.has_input(1) ? given_sizes(node, shape[axis_]) : even_sizes(node, shape[axis_]);
    for (size_t part = 0; part < sizes_.size(); ++part) {
      shape[axis_] = sizes_[part];
      node.set_output(part, node.dtype(0), shape);
    }
  }

  void infer_values(Inference& node) const override {
    const std::optional<Elements> elements = elements_of(node.input(0));
    const std::optional<Dims> sizes = static_dims(sizes_);
    if (!elements || !sizes) return;
    const int64_t inner = row_major_strides(node.static_shape(0))[axis_];
    std::vector<Elements> parts(sizes->size());
    for (auto next = elements->begin(); next != elements->end();) {
      for (size_t part = 0; part < parts.size(); ++part) {
        const auto end = next + (*sizes)[part] * inner;
        parts[part].insert(parts[part].end(), next, end);
        next = end;
      }
    }
    for (size_t part = 0; part < parts.size(); ++part) node.set_elements(part, std::move(parts[part]));
  }

  bool lower(Builder& builder) const override {
    Expr start = 0;
    for (size_t part = 0; part < sizes_.size(); ++part) {
      builder.replace_output(part, narrow(builder, builder.input(0), axis_, start, sizes_[part]));
      start = start + sizes_[part];
    }
    return true;
  }

 private:
  static Shape given_sizes(Inference& node, Expr dim) {
    Shape sizes = list_input(node, 1, "split", node.node().outputs.size());
    Expr total = 0;
    for (const Expr size : sizes) {
      node.require(less_equal(0, size), "the size of a part must not be negative");
      total = total + size;
    }
    node.require(equal(total, dim), "the sizes of the parts must add up to the axis");
    return sizes;
  }

  static Shape even_sizes(Inference& node, Expr dim) {
    const auto count = static_cast<int64_t>(node.node().outputs.size());
    const int64_t stated = node.attributes().get_int("num_outputs", count);
    if (stated != count || count == 0) {
      fail<ModelError>("'num_outputs' is {}, but the node has {} outputs", stated, count);
    }
    if (!node.attributes().has("num_outputs")) {
      node.require(equal(mod(dim, count), 0), "the axis must divide evenly among the outputs");
    }
    Shape sizes(count, ceil_div(dim, count));
    sizes.back() = dim - sizes.front() * (count - 1);
    node.require(less_equal(0, sizes.back()), "the axis is too short for this many parts");
    return sizes;
  }

  int axis_ = 0;
  Shape sizes_;
};

class CenterCropPad final : public Operator {
 public:
  void infer(Inference& node) override {
    Shape shape = node.shape(0);
    const Axes axes = axes_attribute(node, node.rank(0));
    const Shape sizes = list_input(node, 1, "shape", axes.size());
    pads_.assign(2 * shape.size(), 0);
    for (size_t i = 0; i < axes.size(); ++i) {
      node.require(less_equal(0, sizes[i]), "a size must not be negative");
      const Expr growth = sizes[i] - shape[axes[i]];
      pads_[axes[i]] = trunc_div(growth, 2);
      pads_[shape.size() + axes[i]] = growth - pads_[axes[i]];
      shape[axes[i]] = sizes[i];
    }
    node.set_output(0, node.dtype(0), shape);
  }

  bool lower(Builder& builder) const override {
    builder.replace_output(0, builder.add("Pad", {builder.input(0), builder.ints(pads_)}));
    return true;
  }

 private:
  Shape pads_;
};

}  // namespace
}  // namespace lamina::ops::layout

void lamina::ops::register_slice(Registry& registry) {
  registry.add<layout::Slice>("Slice", {3, 5});
  registry.add<layout::Narrow>("lamina.Narrow", {2, 2});
  registry.add<layout::Split>("Split", {1, 2, Arity::kMany});
  registry.add<layout::CenterCropPad>("CenterCropPad", {2, 2});
}
