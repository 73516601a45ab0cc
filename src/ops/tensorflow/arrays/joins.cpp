// Operators that place copies of their inputs in a larger tensor.
#include "ops/tensorflow/arrays/steps.h"

namespace lamina::ops::tensorflow::arrays {
namespace {

ValueIds inputs(const Expander& x, size_t begin, size_t end) {
  ValueIds values;
  for (size_t index = begin; index < end; ++index) values.push_back(x.input(index));
  return values;
}

template <bool kAxisFirst>
void concatenate(Expander& x) {
  const size_t count = x.input_count() - 1;
  const ValueIds parts = inputs(x, kAxisFirst ? 1 : 0, kAxisFirst ? count + 1 : count);
  x.set_output(0, concat(x, parts, axis_input(x, kAxisFirst ? 0 : count, x.rank(parts[0]))));
}

void parallel_concat(Expander& x) { x.set_output(0, concat(x, inputs(x, 0, x.input_count()), 0)); }

void pack(Expander& x) {
  const int rank = x.rank(x.input(0));
  const int axis = Inference::axis(x.attributes().get_int("axis", 0), rank + 1);
  ValueIds parts = inputs(x, 0, x.input_count());
  for (ValueId& part : parts) part = unsqueeze(x, x.with_rank(part, rank, "values"), {axis});
  x.set_output(0, concat(x, parts, axis));
}

void tile(Expander& x) { x.set_output(0, x("Tile", {x.input(0), x.input(1)})); }

void pad_constant(Expander& x) {
  const std::vector<Margin> margins = margins_input(x, 1, "paddings", x.rank(x.input(0)));
  const ValueId filler = x.input_count() > 2 ? scalar_input(x, 2, "constant_values") : kNoValue;
  x.set_output(0, pad(x, x.input(0), margins, "constant", filler));
}

/// Mirrors the border element too, which none of ONNX's modes does.
ValueId pad_symmetric(Expander& x, ValueId value, const std::vector<Margin>& margins) {
  const auto is_thin = [](const Margin& m) { return proven(less_equal(max(m.before, m.after), 1)); };
  if (std::ranges::all_of(margins, is_thin)) return pad(x, value, margins, "edge");
  for (int axis = 0; axis < std::ssize(margins); ++axis) {
    const auto [before, after] = margins[axis];
    if (before == 0 && after == 0) continue;
    const Expr dim = x.shape(value)[axis];
    const ValueId mirrored = reverse(x, value, {axis});
    value = concat(
        x, {x.narrow(mirrored, axis, dim - before, before), value, x.narrow(mirrored, axis, 0, after)}, axis);
  }
  return value;
}

void pad_mirror(Expander& x) {
  const bool reflects = layout::choice_index(x.attributes(), "mode", {"REFLECT", "SYMMETRIC"}) == 0;
  const Shape shape = x.shape(x.input(0));
  const std::vector<Margin> margins = margins_input(x, 1, "paddings", shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Expr widest = max(margins[axis].before, margins[axis].after);
    if (widest == 0) continue;
    x.require(less_equal(widest, reflects ? shape[axis] - 1 : shape[axis]),
              "a mirrored border must not be wider than what it mirrors");
  }
  x.set_output(0, reflects ? pad(x, x.input(0), margins, "reflect") : pad_symmetric(x, x.input(0), margins));
}

void roll(Expander& x) {
  ValueId value = ranked_input(x, 0, "input", 1);
  const Shape shape = x.shape(value);
  const Ints axes = x.constant_ints(x.input(2));
  const Shape shifts = list_input(x, 1, "shift", axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = Inference::axis(axes[i], x.rank(value));
    const Expr wrapped = mod(shifts[i], max(shape[axis], 1));
    if (wrapped == 0) continue;
    const Expr kept = shape[axis] - wrapped;
    value = concat(x, {x.narrow(value, axis, kept, wrapped), x.narrow(value, axis, 0, kept)}, axis);
  }
  x.set_output(0, value);
}

}  // namespace

void register_joins(Registry& registry) {
  registry.add<Expansion>("tf.Concat", {2, Arity::kMany}, concatenate<true>);
  registry.add<Expansion>("tf.ConcatV2", {2, Arity::kMany}, concatenate<false>);
  registry.add<Expansion>("tf.ParallelConcat", {1, Arity::kMany}, parallel_concat);
  registry.add<Expansion>("tf.Pack", {1, Arity::kMany}, pack);
  registry.add<Expansion>("tf.Tile", {2, 2}, tile);
  registry.add<Expansion>("tf.Pad", {2, 2}, pad_constant);
  registry.add<Expansion>("tf.PadV2", {3, 3}, pad_constant);
  registry.add<Expansion>("tf.MirrorPad", {2, 2}, pad_mirror);
  registry.add<Expansion>("tf.Roll", {3, 3}, roll);
}

}  // namespace lamina::ops::tensorflow::arrays
