// Operators that read a shape, change one, or make a tensor of one.
#include "ops/dtype_attribute.h"
#include "ops/tensorflow/arrays/steps.h"

namespace lamina::ops::tensorflow::arrays {
namespace {

/// TensorFlow fails on a dim that int32 cannot hold. Where that is not assumed away it is a rule, since a
/// cast that may wrap would hide the other dims too.
void fit_int32(Expander& x, const Shape& shape) {
  constexpr const char* kWhy = "a size is computed as int32";
  for (const Expr dim : shape) {
    const Expr fits = less_equal(dim, INT32_MAX);
    if (!sym::proven(fits) && !x.assume(fits, kWhy)) x.require(fits, kWhy);
  }
}

void shapes(Expander& x) {
  for (size_t index = 0; index < x.input_count(); ++index) {
    if (!x.has_output(index)) continue;
    const Shape shape = x.shape(x.input(index));
    if (dtype_attribute(x.attributes(), "out_type", DType::int32) == DType::int32) fit_int32(x, shape);
    x.set_output(index, as_index_type(x, x.list(shape), "out_type"));
  }
}

void size(Expander& x) {
  x.set_output(0, as_index_type(x, x.integer(sym::product(x.shape(x.input(0)))), "out_type"));
}

void rank(Expander& x) { x.set_output(0, x.number(DType::int32, x.rank(x.input(0)))); }

void broadcast_args(Expander& x) {
  Shape longer = dims_input(x, 0, "s0");
  Shape shorter = dims_input(x, 1, "s1");
  if (longer.size() < shorter.size()) std::swap(longer, shorter);
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    Expr& dim = longer[longer.size() - shorter.size() + axis];
    x.require(sym::broadcastable(dim, shorter[axis]), "dims that broadcast must be equal, or 1");
    dim = sym::broadcast(dim, shorter[axis]);
  }
  x.set_output(0, x.cast(x.list(longer), x.dtype(x.input(0))));
}

void ensure_shape(Expander& x) {
  ValueId value = x.input(0);
  if (x.attributes().has("shape")) {
    const Ints stated = x.attributes().get_ints("shape");
    value = x.with_rank(value, static_cast<int>(stated.size()), "input");
    const Shape shape = x.shape(value);
    for (size_t axis = 0; axis < stated.size(); ++axis) {
      if (stated[axis] >= 0) x.require(equal(shape[axis], stated[axis]), "the model insists on this dim");
    }
  }
  x.set_output(0, x("Identity", {value}));
}

void reshape(Expander& x) {
  x.set_output(0, x("Reshape", {x.input(0), x.input(1)}, {{"allowzero", int64_t{1}}}));
}

void expand_dims(Expander& x) {
  x.set_output(0, unsqueeze(x, x.input(0), {axis_input(x, 1, x.rank(x.input(0)) + 1)}));
}

void squeeze_dims(Expander& x) {
  Ints axes = x.attributes().get_ints("squeeze_dims");
  for (int64_t& axis : axes) axis = Inference::axis(axis, x.rank(x.input(0)));
  std::sort(axes.begin(), axes.end());
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  x.set_output(0, axes.empty() ? x("Squeeze", {x.input(0)}) : squeeze(x, x.input(0), axes));
}

void transpose(Expander& x) {
  const auto rank = static_cast<int>(list_input(x, 1, "perm").size());
  const ValueId value = x.with_rank(x.input(0), rank, "x");
  const layout::Axes order = layout::distinct_axes(x.constant_ints(x.input(1)), rank);
  x.set_output(0, x.transpose(value, {order.begin(), order.end()}));
}

void broadcast(Expander& x) { x.set_output(0, broadcast_to(x, x.input(0), dims_input(x, 1, "shape"))); }

void fill(Expander& x) {
  const Shape shape = dims_input(x, 0, "dims");
  x.set_output(0, x.expand(scalar_input(x, 1, "value"), shape));
}

template <int kValue>
void filled_like(Expander& x) {
  x.set_output(0, filled(x, x.dtype(x.input(0)), kValue, x.shape(x.input(0))));
}

void empty(Expander& x) {
  x.set_output(0, filled(x, dtype_attribute(x.attributes(), "dtype"), 0, dims_input(x, 0, "shape")));
}

}  // namespace

void register_shapes(Registry& registry) {
  registry.add<Expansion>("tf.Shape", {1, 1}, shapes);
  registry.add<Expansion>("tf.ShapeN", {1, Arity::kMany, Arity::kMany}, shapes);
  registry.add<Expansion>("tf.Size", {1, 1}, size);
  registry.add<Expansion>("tf.Rank", {1, 1}, rank);
  registry.add<Expansion>("tf.BroadcastArgs", {2, 2}, broadcast_args);
  registry.add<Expansion>("tf.EnsureShape", {1, 1}, ensure_shape);
  registry.add<Expansion>("tf.Reshape", {2, 2}, reshape);
  registry.add<Expansion>("tf.ExpandDims", {2, 2}, expand_dims);
  registry.add<Expansion>("tf.Squeeze", {1, 1}, squeeze_dims);
  registry.add<Expansion>("tf.Transpose", {2, 2}, transpose);
  registry.add<Expansion>("tf.BroadcastTo", {2, 2}, broadcast);
  registry.add<Expansion>("tf.Fill", {2, 2}, fill);
  registry.add<Expansion>("tf.ZerosLike", {1, 1}, filled_like<0>);
  registry.add<Expansion>("tf.OnesLike", {1, 1}, filled_like<1>);
  registry.add<Expansion>("tf.Empty", {1, 1}, empty);
}

}  // namespace lamina::ops::tensorflow::arrays
