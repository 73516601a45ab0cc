// Operators that take regular parts of a tensor.
#include <bit>

#include "ops/tensorflow/arrays/steps.h"

namespace lamina::ops::tensorflow::arrays {
namespace {

/// A Python subscript: StridedSlice's inputs 1 to 3, and its masks, which have a bit for each entry.
class Subscript {
 public:
  explicit Subscript(Expander& x)
      : x_(x),
        begin_(list_input(x, 1, "begin")),
        end_(list_input(x, 2, "end", begin_.size())),
        strides_(list_input(x, 3, "strides", begin_.size())) {
    if (begin_.size() >= 32) fail<ModelError>("'begin' has {} entries; the limit is 31", begin_.size());
    if (std::popcount(mask("ellipsis_mask")) > 1) fail<ModelError>("a slice may have only one ellipsis");
  }

  ValueId apply(ValueId value) {
    const Shape shape = x_.shape(value);
    const std::uint32_t ellipsis = mask("ellipsis_mask");
    const std::uint32_t new_axes = mask("new_axis_mask") & ~ellipsis;
    const int named = static_cast<int>(begin_.size()) - std::popcount(ellipsis | new_axes);
    const int skipped = x_.rank(value) - named;
    if (skipped < 0)
      fail<ModelError>("the slice indexes {} axes, but the input is {}", named, shape_text(shape));

    Ints dropped;  // Axes of the input.
    Ints added;    // Axes of the result.
    int axis = 0;
    for (int entry = 0; entry < std::ssize(begin_); ++entry) {
      if (is_set(ellipsis, entry)) {
        axis += skipped;
      } else if (is_set(new_axes, entry)) {
        added.push_back(axis - std::ssize(dropped) + std::ssize(added));
      } else if (is_set(mask("shrink_axis_mask"), entry)) {
        value = take_index(value, axis, shape[axis], entry);
        dropped.push_back(axis++);
      } else {
        value = take_range(value, axis, shape[axis], entry);
        ++axis;
      }
    }
    return unsqueeze(x_, squeeze(x_, value, dropped), added);
  }

 private:
  static bool is_set(std::uint32_t mask, int entry) { return ((mask >> entry) & 1) != 0; }

  std::uint32_t mask(std::string_view name) const {
    return static_cast<std::uint32_t>(x_.attributes().get_int(name, 0)) & ((1U << begin_.size()) - 1);
  }

  ValueId take_index(ValueId value, int axis, Expr dim, int entry) {
    const Expr index = begin_[entry];
    x_.require(less(0, strides_[entry]), "a single index must have a positive stride");
    if (!index.is_constant()) {
      // A Gather checks the index itself, so a loop that steps through an axis needs no plan for each turn.
      const ValueId list = x_.reshape(x_.input(1), Shape(1, std::ssize(begin_)));
      return x_("Gather", {value, x_.narrow(list, 0, entry, 1)}, {{"axis", int64_t{axis}}});
    }
    const bool from_end = index.value() < 0;
    x_.require(from_end ? less_equal(0, index + dim) : less(index, dim), "an index must lie within the axis");
    return x_.narrow(value, axis, from_end ? index + dim : index, 1);
  }

  ValueId take_range(ValueId value, int axis, Expr dim, int entry) {
    const bool from_edge = is_set(mask("begin_mask"), entry);
    const bool to_edge = is_set(mask("end_mask"), entry);
    Expr start = begin_[entry];
    Expr end = end_[entry];
    Expr step = strides_[entry];
    // Going up the reversed axis has plainer formulas than going down.
    if (proven(less(step, 0))) {
      value = reverse(x_, value, {axis});
      start = mirrored(start);
      end = mirrored(end);
      step = -max(step, -INT64_MAX);
    }
    if (from_edge && to_edge && step == 1) return value;
    const Expr rises = less(0, step);
    if (from_edge) start = select(rises, 0, -1);
    if (to_edge) end = select(rises, dim, -dim - 1);
    // Going down from before the first element gives nothing. ONNX would start at that element.
    if (!proven(rises)) end = select(logical_and(logical_not(rises), less(start, -dim)), 0, end);
    const auto one = [&](Expr element) { return x_.list(Shape(1, element)); };
    return x_("Slice", {value, one(start), one(end), one(axis), one(step)});
  }

  /// The same index, counted from the other end.
  static Expr mirrored(Expr index) { return index.is_constant() ? Expr(~index.value()) : -index - 1; }

  Expander& x_;
  Shape begin_;
  Shape end_;
  Shape strides_;
};

void strided_slice(Expander& x) { x.set_output(0, Subscript(x).apply(x.input(0))); }

/// Slices the elements' positions, and scatters to those.
void strided_slice_update(Expander& x) {
  const Shape shape = x.shape(x.input(0));
  const ValueId places = Subscript(x).apply(x.reshape(iota(x, sym::product(shape)), shape));
  const ValueId updates = broadcast_to(x, x.input(4), x.shape(places));
  const ValueId flat = merge_leading(x, x.input(0), x.rank(x.input(0)));
  x.set_output(0, x.reshape(scatter(x, flat, unsqueeze(x, places, {-1}), updates), shape));
}

void slice(Expander& x) {
  const Shape begin = dims_input(x, 1, "begin");
  const Shape sizes = list_input(x, 2, "size", begin.size());
  ValueId value = x.with_rank(x.input(0), static_cast<int>(begin.size()), "input");
  const Shape shape = x.shape(value);
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    x.require(less_equal(-1, sizes[axis]), "a size must be -1 or more");
    x.require(less_equal(begin[axis] + max(sizes[axis], 0), shape[axis]), "a slice must lie within the axis");
    const Expr length = select(less(sizes[axis], 0), shape[axis] - begin[axis], sizes[axis]);
    value = x.narrow(value, axis, begin[axis], length);
  }
  x.set_output(0, value);
}

void set_parts(Expander& x, ValueId value, int axis, const Shape& sizes) {
  Expr start = 0;
  for (size_t part = 0; part < sizes.size(); ++part) {
    if (x.has_output(part)) x.set_output(part, x.narrow(value, axis, start, sizes[part]));
    start = start + sizes[part];
  }
}

void split(Expander& x) {
  const ValueId value = x.input(1);
  const int axis = axis_input(x, 0, x.rank(value));
  const Expr dim = x.shape(value)[axis];
  const auto count = static_cast<int64_t>(x.output_count());
  x.require(equal(mod(dim, count), 0), "the axis must divide evenly among the outputs");
  set_parts(x, value, axis, Shape(x.output_count(), floor_div(dim, count)));
}

void split_by_sizes(Expander& x) {
  const ValueId value = x.input(0);
  const int axis = axis_input(x, 2, x.rank(value));
  Shape sizes = list_input(x, 1, "size_splits", x.output_count());
  Expr rest = x.shape(value)[axis];
  Expr wildcards = 0;
  for (const Expr size : sizes) {
    x.require(less_equal(-1, size), "the size of a part must be -1 or more");
    rest = rest - max(size, 0);
    wildcards = wildcards + less(size, 0);
  }
  x.require(less_equal(wildcards, 1), "only one size may be -1");
  x.require(select(wildcards, less_equal(0, rest), equal(rest, 0)),
            "the sizes of the parts must add up to the axis");
  for (Expr& size : sizes) size = select(less(size, 0), rest, size);
  set_parts(x, value, axis, sizes);
}

void unpack(Expander& x) {
  const ValueId value = x.input(0);
  const int axis = Inference::axis(x.attributes().get_int("axis", 0), x.rank(value));
  const auto count = static_cast<int64_t>(x.output_count());
  x.require(equal(x.shape(value)[axis], count), "the axis must have one index for each output");
  for (int64_t part = 0; part < count; ++part) {
    if (x.has_output(part)) x.set_output(part, squeeze(x, x.narrow(value, axis, part, 1), {axis}));
  }
}

void reverse_flagged(Expander& x) {
  list_input(x, 1, "dims", x.rank(x.input(0)));
  const Ints flags = x.constant_ints(x.input(1));
  Ints axes;
  for (int axis = 0; axis < std::ssize(flags); ++axis) {
    if (flags[axis] != 0) axes.push_back(axis);
  }
  x.set_output(0, reverse(x, x.input(0), axes));
}

void reverse_axes(Expander& x) { x.set_output(0, reverse(x, x.input(0), x.constant_ints(x.input(1)))); }

void reverse_sequence(Expander& x) {
  const int rank = x.rank(x.input(0));
  const int batch = Inference::axis(x.attributes().get_int("batch_dim", 0), rank);
  const int time = Inference::axis(x.attributes().get_int("seq_dim"), rank);
  if (batch == time) fail<ModelError>("'batch_dim' and 'seq_dim' are both {}", batch);
  if (!is_integer(x.dtype(x.input(1)))) fail<ModelError>("'seq_lengths' must hold integers");
  const int first = std::min(batch, time);
  const int second = std::max(batch, time);
  const ValueId in_front = move_axes(x, move_axes(x, x.input(0), first, 1, 0), second, 1, 1);
  const ValueId reversed = x("ReverseSequence", {in_front, x.cast(x.input(1), DType::int64)},
                             {{"batch_axis", int64_t{batch > time}}, {"time_axis", int64_t{time > batch}}});
  x.set_output(0, move_axes(x, move_axes(x, reversed, 1, 1, second), 0, 1, first));
}

}  // namespace

void register_slices(Registry& registry) {
  registry.add<Expansion>("tf.StridedSlice", {4, 4}, strided_slice);
  registry.add<Expansion>("tf.TensorStridedSliceUpdate", {5, 5}, strided_slice_update);
  registry.add<Expansion>("tf.Slice", {3, 3}, slice);
  registry.add<Expansion>("tf.Split", {2, 2, Arity::kMany}, split);
  registry.add<Expansion>("tf.SplitV", {3, 3, Arity::kMany}, split_by_sizes);
  registry.add<Expansion>("tf.Unpack", {1, 1, Arity::kMany}, unpack);
  registry.add<Expansion>("tf.Reverse", {2, 2}, reverse_flagged);
  registry.add<Expansion>("tf.ReverseV2", {2, 2}, reverse_axes);
  registry.add<Expansion>("tf.ReverseSequence", {2, 2}, reverse_sequence);
}

}  // namespace lamina::ops::tensorflow::arrays
