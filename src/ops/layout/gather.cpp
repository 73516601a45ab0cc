// Operators that read or write where a tensor of indices says.
#include "kernels/copy.h"
#include "kernels/layout/indexing.h"
#include "ops/layout/families.h"
#include "ops/layout/rules.h"

namespace lamina::ops::layout {
namespace {

using kernels::Combine;

/// How the axes of the *items*, which a gather writes and a scatter reads, go with those of data and indices.
struct Addressing {
  static constexpr int kNone = -1;
  Axes data;     ///< The item axis of each axis of the data; none for those that the indices address.
  Axes indices;  ///< The item axis of each axis of the indices; none for the one along a tuple.
  Shape items;
  bool from_end;

  void add_item_axis(Expr dim, int data_axis, int index_axis) {
    if (data_axis != kNone) data[data_axis] = static_cast<int>(items.size());
    if (index_axis != kNone) indices[index_axis] = static_cast<int>(items.size());
    items.push_back(dim);
  }

  kernels::Indexing bind(const View& data_view, const View& index_view) const {
    kernels::Indexing result{data_view, index_view, Dims(items.size(), 0), Dims(items.size(), 0)};
    result.from_end = from_end;
    for (int axis = 0; axis < data_view.rank(); ++axis) {
      if (data[axis] == kNone) {
        result.addressed.push_back(axis);
      } else {
        result.data_strides[data[axis]] = data_view.strides[axis];
      }
    }
    for (int axis = 0; axis < index_view.rank(); ++axis) {
      (indices[axis] == kNone ? result.tuple_stride : result.index_strides[indices[axis]]) =
          index_view.strides[axis];
    }
    return result;
  }
};
constexpr int kNone = Addressing::kNone;
using AddressingRule = Addressing (*)(Inference&);

/// Whether negative indices are valid. The attribute is Lamina's own, for TensorFlow's operators.
bool counts_from_end(const Inference& node) { return node.attributes().get_flag("from_end", true); }

Addressing no_axes_yet(const Inference& node) {
  if (node.dtype(1) != DType::int64 && node.dtype(1) != DType::int32) {
    fail<ModelError>("'indices' must be int32 or int64, not {}", name_of(node.dtype(1)));
  }
  return {Axes(node.rank(0), kNone), Axes(node.rank(1), kNone), {}, counts_from_end(node)};
}

int axis_attribute(const Inference& node) {
  return Inference::axis(node.attributes().get_int("axis", 0), node.rank(0));
}

/// Indices that follow from the input sizes give a rule; the kernel checks the others.
void require_in_range(Inference& node, Expr dim) {
  const std::optional<Extremes> extremes = extremes_of(node.input(1));
  if (!extremes) return;
  const Surroundings& surroundings = node.surroundings();
  if (!surroundings.is_from_input_sizes(extremes->min) || !surroundings.is_from_input_sizes(extremes->max))
    return;
  const Expr empty = has_no_elements(node.shape(1));
  node.require(logical_or(empty, less(extremes->max, dim)), "an index must lie within the axis");
  const Expr lowest = counts_from_end(node) ? -dim : 0;
  node.require(logical_or(empty, less_equal(lowest, extremes->min)), "an index must lie within the axis");
}

/// Each index picks a slice.
Addressing by_slice(Inference& node) {
  Addressing result = no_axes_yet(node);
  const int addressed = axis_attribute(node);
  for (int axis = 0; axis < node.rank(0); ++axis) {
    if (axis != addressed) {
      result.add_item_axis(node.shape(0)[axis], axis, kNone);
    } else {
      for (int i = 0; i < node.rank(1); ++i) result.add_item_axis(node.shape(1)[i], kNone, i);
    }
  }
  require_in_range(node, node.shape(0)[addressed]);
  return result;
}

/// Each index replaces one coordinate of its own position.
Addressing by_element(Inference& node) {
  Addressing result = no_axes_yet(node);
  const int addressed = axis_attribute(node);
  const Shape indices = node.shape(1, node.rank(0));
  for (int axis = 0; axis < node.rank(0); ++axis) {
    result.add_item_axis(indices[axis], axis == addressed ? kNone : axis, axis);
    if (axis == addressed) continue;
    node.require(logical_or(less_equal(indices[axis], node.shape(0)[axis]), has_no_elements(indices)),
                 "the indices must not be larger than the data along the other axes");
  }
  require_in_range(node, node.shape(0)[addressed]);
  return result;
}

/// The last axis of the indices holds coordinates.
Addressing by_tuple(Inference& node) {
  Addressing result = no_axes_yet(node);
  const Shape& data = node.shape(0);
  const Shape& indices = node.shape(1);
  const int64_t batch = node.attributes().get_int("batch_dims", 0);
  if (batch < 0 || batch >= std::min(node.rank(0), node.rank(1))) {
    fail<ModelError>("data {} and indices {} must both have more than {} axes", shape_text(data),
                     shape_text(indices), batch);
  }
  const int64_t length = indices.back().is_constant() ? indices.back().value() : node.static_shape(1).back();
  if (length > node.rank(0) - batch) {
    fail<ModelError>("an index has {} coordinates, but the data has only {} axes to address", length,
                     node.rank(0) - batch);
  }
  for (int axis = 0; axis + 1 < node.rank(1); ++axis) {
    if (axis < batch) {
      result.add_item_axis(same_dim(node, data[axis], indices[axis], "the batch dims must agree"), axis,
                           axis);
    } else {
      result.add_item_axis(indices[axis], kNone, axis);
    }
  }
  for (auto axis = static_cast<int>(batch + length); axis < node.rank(0); ++axis) {
    result.add_item_axis(data[axis], axis, kNone);
  }
  if (length == 1) require_in_range(node, data[batch]);
  return result;
}

/// Along `axis` the operand has the output's coordinates, though perhaps not its size.
AxisUse aligned(int64_t size, const Operands& operands, int axis) {
  return size == operands.outputs[0].shape[axis] ? AxisUse::same(axis) : AxisUse::window(axis, 1, 0, 0);
}

class Gathering : public KernelOperator {
 public:
  explicit Gathering(AddressingRule rule) : rule_(rule) {}

  void infer(Inference& node) override {
    addressing_ = rule_(node);
    node.set_output(0, node.dtype(0), addressing_.items);
  }

  void infer_values(Inference& node) const override { node.move_elements(*this); }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    for (const size_t index : {0, 1}) {
      const Axes& items = index == 0 ? addressing_.data : addressing_.indices;
      for (size_t axis = 0; axis < items.size(); ++axis) {
        if (items[axis] == kNone) continue;
        map.input(index)[axis] = aligned(operands.inputs[index].shape[axis], operands, items[axis]);
      }
    }
  }

  Layout layout(const Operands& /*operands*/) const override { return {.unaligned = 1}; }

  void run(const Call& call) const override {
    kernels::gather(addressing_.bind(call.inputs[0], call.inputs[1]), call.outputs[0], call.box);
  }

 protected:
  AddressingRule rule_;
  Addressing addressing_;
};

class Gather final : public Gathering {
 public:
  Gather() : Gathering(by_slice) {}

  void infer(Inference& node) override {
    Gathering::infer(node);
    axis_ = axis_attribute(node);
    const std::optional<Elements> indices = elements_of(node.input(1));
    if (!indices || indices->size() != 1) return;
    const Expr index = indices->front().numerator;
    if (!node.surroundings().is_from_input_sizes(index)) return;
    only_index_ = select(less(index, 0), index + node.shape(0)[axis_], index);
  }

  bool lower(Builder& builder) const override {
    if (!only_index_) return false;
    const ValueId slice = narrow(builder, builder.input(0), axis_, *only_index_, 1);
    builder.replace_output(0, builder.reshape(slice, addressing_.items));
    return true;
  }

 private:
  int axis_ = 0;
  std::optional<Expr> only_index_;  ///< Set only when a rule keeps it in range.
};

class Scattering final : public KernelOperator {
 public:
  explicit Scattering(AddressingRule rule) : rule_(rule) {}

  void infer(Inference& node) override {
    combine_ = choice<Combine>(node.attributes(), "reduction", {"none", "add", "mul", "max", "min"});
    node.set_output(0, node.dtype(0), node.shape(0));
    if (node.dtype(2) != node.dtype(0)) {
      fail<ModelError>("'updates' is {}, but the data is {}", name_of(node.dtype(2)), name_of(node.dtype(0)));
    }
    addressing_ = rule_(node);
    const Shape updates = node.shape(2, static_cast<int>(addressing_.items.size()));
    for (size_t axis = 0; axis < updates.size(); ++axis) {
      node.require(equal(updates[axis], addressing_.items[axis]), "there must be one update for each index");
    }
  }

  void infer_values(Inference& node) const override {
    if (combine_ == Combine::replace) node.move_elements(*this, 0b101);
  }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    map_same_axes(map, 0);
    for (int axis = 0; axis < operands.outputs[0].rank(); ++axis) {
      const int item = addressing_.data[axis];
      if (item == kNone) {
        map.keep_whole(axis);
        continue;
      }
      map.input(2)[item] = aligned(operands.inputs[2].shape[item], operands, axis);
      for (size_t i = 0; i < addressing_.indices.size(); ++i) {
        if (addressing_.indices[i] == item) map.input(1)[i] = map.input(2)[item];
      }
    }
  }

  Layout layout(const Operands& /*operands*/) const override { return {.follows_input = true}; }

  void run(const Call& call) const override {
    kernels::copy_box(call.inputs[0], call.outputs[0], call.box);
    Box items = whole_box(call.inputs[2].shape);
    for (size_t axis = 0; axis < call.box.size(); ++axis) {
      const int item = addressing_.data[axis];
      if (item != kNone) items[item] = intersect(items[item], call.box[axis]);
    }
    if (is_empty(items)) return;
    kernels::scatter(addressing_.bind(call.outputs[0], call.inputs[1]), call.inputs[2], items, combine_);
  }

 private:
  AddressingRule rule_;
  Addressing addressing_;
  Combine combine_ = Combine::replace;
};

}  // namespace
}  // namespace lamina::ops::layout

void lamina::ops::register_gather(Registry& registry) {
  registry.add<layout::Gather>("Gather", {2, 2});
  registry.add<layout::Gathering>("GatherElements", {2, 2}, &layout::by_element);
  registry.add<layout::Gathering>("GatherND", {2, 2}, &layout::by_tuple);
  registry.add<layout::Scattering>("ScatterElements", {3, 3}, &layout::by_element);
  registry.add<layout::Scattering>("ScatterND", {3, 3}, &layout::by_tuple);
}
