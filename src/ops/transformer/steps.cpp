#include "ops/transformer/steps.h"

#include "kernels/math/convert.h"
#include "ops/layout/rules.h"

namespace lamina::ops::transformer {

Steps::Steps(Builder& builder, DType precision)
    : builder_(builder),
      precision_(precision != DType::undefined ? precision : kernels::computed_as(dtype(input(0)))) {}

bool Steps::has_output(size_t index) const {
  const ValueIds& outputs = builder_.node().outputs;
  return index < outputs.size() && outputs[index] != kNoValue;
}

void Steps::set_output(size_t index, ValueId value) const {
  if (has_output(index)) builder_.replace_output(index, cast(value, dtype(builder_.node().outputs[index])));
}

ValueId Steps::operator()(const char* op, ValueIds inputs, Attributes attributes) const {
  while (inputs.back() == kNoValue) inputs.pop_back();
  return builder_.add(op, std::move(inputs), std::move(attributes));
}

ValueId Steps::cast(ValueId value, DType to) const {
  if (value == kNoValue || dtype(value) == to) return value;
  return builder_.add("Cast", {value}, {{"to", static_cast<int64_t>(to)}});
}

ValueId Steps::number(double value) const { return builder_.constant(scalar(precision_, value)); }

ValueId Steps::integer(Expr value) const { return reshape(builder_.ints(Shape{value}), {}); }

ValueId Steps::range(Expr count) const {
  return builder_.add("Range", {integer(0), integer(count), integer(1)});
}

ValueId Steps::plus(ValueId value, ValueId addend) const {
  return addend == kNoValue ? value : builder_.add("Add", {value, addend});
}

ValueId Steps::reshape(ValueId value, const Shape& to) const {
  return value == kNoValue || shape(value) == to ? value : builder_.reshape(value, to);
}

ValueId Steps::expand(ValueId value, const Shape& to) const {
  return value == kNoValue || shape(value) == to ? value : builder_.add("Expand", {value, builder_.ints(to)});
}

ValueId Steps::transpose(ValueId value, std::vector<int64_t> permutation) const {
  return value == kNoValue ? value : layout::transpose(builder_, value, std::move(permutation));
}

ValueId Steps::narrow(ValueId value, int axis, Expr start, Expr length) const {
  if (value == kNoValue || shape(value)[axis] == length) return value;
  return layout::narrow(builder_, value, axis, start, length);
}

ValueId Steps::append(ValueId past, ValueId value, int axis) const {
  return past == kNoValue ? value : builder_.add("Concat", {past, value}, {{"axis", int64_t{axis}}});
}

ValueId Steps::pad_last(ValueId value, Expr before, Expr after, double fill) const {
  if (before == 0 && after == 0) return value;
  const size_t rank = shape(value).size();
  Shape pads(2 * rank, Expr(0));
  pads[rank - 1] = before;
  pads.back() = after;
  return builder_.add("Pad", {value, builder_.ints(pads), builder_.constant(scalar(dtype(value), fill))});
}

ValueId Steps::unflatten_heads(ValueId value, Expr heads) const {
  if (value == kNoValue) return value;
  const Shape from = shape(value);
  return reshape(value, {from[0], from[1], heads, floor_div(from[2], heads)});
}

ValueId Steps::split_heads(ValueId value, Expr heads) const {
  return shape(value).size() == 4 ? value : swap_heads(unflatten_heads(value, heads));
}

ValueId Steps::flatten_heads(ValueId value) const {
  const Shape from = shape(value);
  return reshape(value, {from[0], from[1], from[2] * from[3]});
}

ValueId rotate(const Steps& steps, ValueId x, int head_axis, const Rotation& rotation) {
  const auto rows = [&](ValueId table) {
    if (rotation.positions != kNoValue) table = steps("Gather", {table, rotation.positions});
    Shape shape = steps.shape(table);
    shape.insert(shape.begin() + head_axis, 1);
    return steps.reshape(steps.real(table), shape);
  };
  return steps("lamina.Rotary", {steps.real(x), rows(rotation.cos), rows(rotation.sin)},
               {{"rotated", rotation.rotated}, {"interleaved", int64_t{rotation.interleaved}}});
}

}  // namespace lamina::ops::transformer
