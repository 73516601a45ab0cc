#pragma once

#include "ops/expansion.h"
#include "ops/layout/rules.h"
#include "ops/registry.h"

// What the recipes of TensorFlow's array operators have in common. `name` is an input's name in messages.
namespace lamina::ops::tensorflow::arrays {

using Ints = std::vector<int64_t>;

void register_blocks(Registry& registry);
void register_diagonals(Registry& registry);
void register_indexing(Registry& registry);
void register_joins(Registry& registry);
void register_sets(Registry& registry);
void register_shapes(Registry& registry);
void register_slices(Registry& registry);

/// An input that is a list of integers, or a single one.
Shape list_input(const Expander& x, size_t index, std::string_view name);
Shape list_input(const Expander& x, size_t index, std::string_view name, size_t length);
/// A list of dims, none of them negative.
Shape dims_input(Expander& x, size_t index, std::string_view name);
/// An input that is one axis, made non-negative.
int axis_input(const Expander& x, size_t index, int rank);
/// An input that is one value of any type, as a scalar.
ValueId scalar_input(Expander& x, size_t index, std::string_view name);
/// An input whose rank is at least `least`.
ValueId ranked_input(const Expander& x, size_t index, std::string_view name, int least);

/// What is added to, or taken from, the two ends of an axis.
struct Margin {
  Expr before;
  Expr after;
};
/// An input of shape [count, 2] that holds nothing negative.
std::vector<Margin> margins_input(Expander& x, size_t index, std::string_view name, size_t count);
/// `margins` has an entry for each axis.
ValueId pad(Expander& x, ValueId value, const std::vector<Margin>& margins, std::string mode = "constant",
            ValueId filler = kNoValue);

/// Converts positions or sizes to the type that an attribute names: int32, the default, or int64.
ValueId as_index_type(Expander& x, ValueId value, std::string_view attribute);

// With no axes, these three change nothing.
ValueId squeeze(Expander& x, ValueId value, const Ints& axes);
ValueId unsqueeze(Expander& x, ValueId value, const Ints& axes);
ValueId reverse(Expander& x, ValueId value, const Ints& axes);

ValueId concat(Expander& x, ValueIds parts, int axis);
/// Makes one axis of the first `count`.
ValueId merge_leading(Expander& x, ValueId value, int count);
/// Moves the `count` axes that start at `from`, so that they start at `to`.
ValueId move_axes(Expander& x, ValueId value, int from, int count, int to);
/// Unlike Expand, this never broadcasts `to`.
ValueId broadcast_to(Expander& x, ValueId value, const Shape& to);
ValueId filled(Expander& x, DType dtype, double value, const Shape& shape);
/// 0, 1, ..., count - 1, as int64.
ValueId iota(Expander& x, Expr count);

// In TensorFlow a negative index is an error, and does not count from the end.
ValueId gather(Expander& x, ValueId data, ValueId indices, int axis);
ValueId scatter(Expander& x, ValueId data, ValueId tuples, ValueId updates, std::string reduction = "none");

/// Requires that the shape of `value` begins with `prefix`.
void require_prefix(Expander& x, ValueId value, const Shape& prefix, std::string_view why);

}  // namespace lamina::ops::tensorflow::arrays
