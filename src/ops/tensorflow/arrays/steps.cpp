#include "ops/tensorflow/arrays/steps.h"

#include <numeric>

#include "ops/dtype_attribute.h"

namespace lamina::ops::tensorflow::arrays {

Shape list_input(const Expander& x, size_t index, std::string_view name) {
  const ValueId list = x.input(index);
  if (x.rank(list) > 1)
    fail<ModelError>("'{}' must be a list, but has shape {}", name, shape_text(x.shape(list)));
  return Shape(x.ints(list));
}

Shape list_input(const Expander& x, size_t index, std::string_view name, size_t length) {
  Shape list = list_input(x, index, name);
  if (list.size() != length) fail<ModelError>("'{}' has {} entries, but needs {}", name, list.size(), length);
  return list;
}

Shape dims_input(Expander& x, size_t index, std::string_view name) {
  Shape dims = list_input(x, index, name);
  for (const Expr dim : dims) x.require(less_equal(0, dim), text("'{}' must not be negative", name));
  return dims;
}

int axis_input(const Expander& x, size_t index, int rank) {
  list_input(x, index, "axis", 1);
  return Inference::axis(x.constant_ints(x.input(index))[0], rank);
}

ValueId scalar_input(Expander& x, size_t index, std::string_view name) {
  for (const Expr dim : x.shape(x.input(index)))
    x.require(equal(dim, 1), text("'{}' must be one value", name));
  return x.reshape(x.input(index), {});
}

ValueId ranked_input(const Expander& x, size_t index, std::string_view name, int least) {
  const ValueId value = x.input(index);
  if (x.rank(value) < least)
    fail<ModelError>("'{}' must have rank {} or more, but is {}", name, least, shape_text(x.shape(value)));
  return value;
}

std::vector<Margin> margins_input(Expander& x, size_t index, std::string_view name, size_t count) {
  const std::vector<Expr> values = x.ints(x.input(index));
  const Shape shape = x.shape(x.input(index));
  if (shape != Shape{static_cast<int64_t>(count), 2})
    fail<ModelError>("'{}' must have shape [{}, 2], not {}", name, count, shape_text(shape));
  for (const Expr value : values) x.require(less_equal(0, value), text("'{}' must not be negative", name));
  std::vector<Margin> margins;
  for (size_t axis = 0; axis < count; ++axis) margins.push_back({values[2 * axis], values[2 * axis + 1]});
  return margins;
}

ValueId pad(Expander& x, ValueId value, const std::vector<Margin>& margins, std::string mode,
            ValueId filler) {
  Shape pads;
  for (const Margin& margin : margins) pads.push_back(margin.before);
  for (const Margin& margin : margins) pads.push_back(margin.after);
  if (pads == Shape(pads.size(), Expr(0))) return value;
  ValueIds inputs{value, x.list(pads)};
  if (filler != kNoValue) inputs.push_back(filler);
  return x("Pad", std::move(inputs), {{"mode", std::move(mode)}});
}

ValueId as_index_type(Expander& x, ValueId value, std::string_view attribute) {
  const DType dtype = dtype_attribute(x.attributes(), attribute, DType::int32);
  if (dtype != DType::int32 && dtype != DType::int64)
    fail<ModelError>("'{}' must be int32 or int64, not {}", attribute, name_of(dtype));
  return x.cast(value, dtype);
}

ValueId squeeze(Expander& x, ValueId value, const Ints& axes) {
  return axes.empty() ? value : x("Squeeze", {value, x.constant(int_list(axes))});
}

ValueId unsqueeze(Expander& x, ValueId value, const Ints& axes) {
  return axes.empty() ? value : x("Unsqueeze", {value, x.constant(int_list(axes))});
}

ValueId reverse(Expander& x, ValueId value, const Ints& axes) {
  if (axes.empty()) return value;
  const ValueId minus_ones = x.constant(int_list(Ints(axes.size(), -1)));
  const ValueId ends = x.constant(int_list(Ints(axes.size(), INT64_MIN)));
  return x("Slice", {value, minus_ones, ends, x.constant(int_list(axes)), minus_ones});
}

ValueId concat(Expander& x, ValueIds parts, int axis) {
  return x("Concat", std::move(parts), {{"axis", int64_t{axis}}});
}

ValueId merge_leading(Expander& x, ValueId value, int count) {
  Shape shape = x.shape(value);
  const Expr merged = sym::product(std::span<const Expr>(shape).first(count));
  shape.erase(shape.begin(), shape.begin() + count);
  shape.insert(shape.begin(), merged);
  return x.reshape(value, shape);
}

ValueId move_axes(Expander& x, ValueId value, int from, int count, int to) {
  Ints order(x.rank(value));
  std::iota(order.begin(), order.end(), 0);
  const auto first = order.begin();
  std::rotate(first + std::min(from, to), first + (to < from ? from : from + count),
              first + std::max(from, to) + count);
  return x.transpose(value, std::move(order));
}

ValueId broadcast_to(Expander& x, ValueId value, const Shape& to) {
  const Shape from = x.shape(value);
  if (from.size() > to.size())
    fail<ModelError>("shape {} cannot be broadcast to {}", shape_text(from), shape_text(to));
  for (size_t back = 1; back <= from.size(); ++back) {
    const Expr dim = from[from.size() - back];
    x.require(logical_or(equal(dim, 1), equal(dim, to[to.size() - back])),
              "a dim that is broadcast must be 1, or have its new size already");
  }
  // Narrowing takes nothing away. It gives each dim the very formula that was asked for.
  value = x.expand(value, to);
  for (int axis = 0; axis < std::ssize(to); ++axis) value = x.narrow(value, axis, 0, to[axis]);
  return value;
}

ValueId filled(Expander& x, DType dtype, double value, const Shape& shape) {
  return x("ConstantOfShape", {x.list(shape)}, {{"value", scalar(dtype, value)}});
}

ValueId iota(Expander& x, Expr count) { return x("Range", {x.integer(0), x.integer(count), x.integer(1)}); }

ValueId gather(Expander& x, ValueId data, ValueId indices, int axis) {
  return x("Gather", {data, indices}, {{"axis", int64_t{axis}}, {"from_end", int64_t{0}}});
}

ValueId scatter(Expander& x, ValueId data, ValueId tuples, ValueId updates, std::string reduction) {
  return x("ScatterND", {data, tuples, updates},
           {{"reduction", std::move(reduction)}, {"from_end", int64_t{0}}});
}

void require_prefix(Expander& x, ValueId value, const Shape& prefix, std::string_view why) {
  const Shape shape = x.shape(value);
  if (shape.size() < prefix.size())
    fail<ModelError>("{}, but {} does not begin with {}", why, shape_text(shape), shape_text(prefix));
  for (size_t axis = 0; axis < prefix.size(); ++axis) x.require(equal(shape[axis], prefix[axis]), why);
}

}  // namespace lamina::ops::tensorflow::arrays
