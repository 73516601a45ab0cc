// Operators that read or write where a tensor of indices says.
#include "ops/tensorflow/arrays/steps.h"

namespace lamina::ops::tensorflow::arrays {
namespace {

/// An input of indices, in a type that ONNX's operators take.
ValueId indices_input(Expander& x, size_t index) {
  const std::string policy = x.attributes().get_string("bad_indices_policy", "");
  x.runs_only_if(policy != "IGNORE", "an operator that ignores bad indices");
  const DType dtype = x.dtype(x.input(index));
  if (!is_integer(dtype)) fail<ModelError>("the indices must be integers, not {}", name_of(dtype));
  return dtype == DType::int32 ? x.input(index) : x.cast(x.input(index), DType::int64);
}

ValueId gather_tuples(Expander& x, ValueId data, ValueId tuples, int batch) {
  return x("GatherND", {data, tuples}, {{"batch_dims", int64_t{batch}}, {"from_end", int64_t{0}}});
}

void gather_slices(Expander& x) {
  const ValueId data = ranked_input(x, 0, "params", 1);
  const ValueId indices = indices_input(x, 1);
  const int axis = x.input_count() > 2 ? axis_input(x, 2, x.rank(data)) : 0;
  const int64_t given = x.attributes().get_int("batch_dims", 0);
  const int64_t batch_dims = given < 0 ? given + x.rank(indices) : given;
  if (batch_dims < 0 || batch_dims > x.rank(indices) || batch_dims > axis) {
    fail<ModelError>(
        "'batch_dims' is {}, with axis {} and indices of shape {}; it may exceed neither the axis "
        "nor their rank",
        given, axis, shape_text(x.shape(indices)));
  }
  if (batch_dims == 0) return x.set_output(0, gather(x, data, indices, axis));
  // GatherND addresses the axis right after the batch, so the axes between them step aside.
  const auto batch = static_cast<int>(batch_dims);
  const ValueId items =
      gather_tuples(x, move_axes(x, data, axis, 1, batch), unsqueeze(x, indices, {-1}), batch);
  x.set_output(0, move_axes(x, items, batch, x.rank(indices) - batch, axis));
}

void gather_nd(Expander& x) { x.set_output(0, gather_tuples(x, x.input(0), indices_input(x, 1), 0)); }

/// A list of indices may stand for tuples of one.
ValueId scatter_tuples(Expander& x, ValueId data, ValueId indices, ValueId updates, std::string reduction) {
  if (x.rank(indices) == 1 && x.rank(updates) == x.rank(data)) indices = unsqueeze(x, indices, {1});
  return scatter(x, data, indices, updates, std::move(reduction));
}

void scatter_nd(Expander& x) {
  const ValueId zeros = filled(x, x.dtype(x.input(1)), 0, dims_input(x, 2, "shape"));
  x.set_output(0, scatter_tuples(x, zeros, indices_input(x, 0), x.input(1), "add"));
}

enum class Update : std::uint8_t { replace, add, subtract, min, max };

template <Update kUpdate>
void scatter_into(Expander& x) {
  constexpr std::array kReductions{"none", "add", "add", "min", "max"};
  ValueId updates = x.input(2);
  if (kUpdate == Update::subtract) updates = x("Sub", {x.number(x.dtype(updates), 0), updates});
  const char* reduction = kReductions[static_cast<size_t>(kUpdate)];
  x.set_output(0, scatter_tuples(x, x.input(0), indices_input(x, 1), updates, reduction));
}

void sparse_to_dense(Expander& x) {
  const Shape shape = dims_input(x, 1, "output_shape");
  ValueId tuples = indices_input(x, 0);
  while (x.rank(tuples) < 2) tuples = unsqueeze(x, tuples, {-1});
  const Shape extents = x.shape(x.with_rank(tuples, 2, "sparse_indices"));
  x.require(equal(extents[1], std::ssize(shape)), "an index needs a coordinate for each axis");
  const ValueId values = broadcast_to(x, x.input(2), Shape(1, extents[0]));
  x.set_output(0, scatter(x, x.expand(scalar_input(x, 3, "default_value"), shape), tuples, values));
}

void one_hot(Expander& x) {
  const ValueId depth = x.integer(list_input(x, 1, "depth", 1)[0]);
  // A negative index marks nothing, like one that is too large.
  const ValueId given = x.cast(indices_input(x, 0), DType::int64);
  const ValueId indices = x("Where", {x("Less", {given, x.integer(0)}), depth, given});
  const ValueId off = unsqueeze(x, scalar_input(x, 3, "off_value"), {0});
  const ValueId on = unsqueeze(x, scalar_input(x, 2, "on_value"), {0});
  x.set_output(0, x("OneHot", {indices, depth, concat(x, {off, on}, 0)},
                    {{"axis", x.attributes().get_int("axis", -1)}}));
}

void invert_permutation(Expander& x) {
  const ValueId order = x.with_rank(indices_input(x, 0), 1, "x");
  const ValueId places = iota(x, x.shape(order)[0]);
  const ValueId unset = filled(x, DType::int64, -1, x.shape(order));
  const ValueId inverse = scatter(x, unset, unsqueeze(x, order, {1}), places);
  // A repeated entry leaves a place unset, which the Gather refuses.
  x.set_output(0, x.cast(gather(x, places, inverse, 0), x.dtype(x.input(0))));
}

void dynamic_partition(Expander& x) {
  const ValueId given = indices_input(x, 1);
  require_prefix(x, x.input(0), x.shape(given), "the data's shape must begin with that of the partitions");
  const ValueId rows = merge_leading(x, x.input(0), x.rank(given));
  const auto count = static_cast<int64_t>(x.output_count());
  // The Gather refuses a partition that does not exist.
  const ValueId parts = gather(x, iota(x, count), merge_leading(x, given, x.rank(given)), 0);
  for (int64_t part = 0; part < count; ++part) {
    if (!x.has_output(part)) continue;
    x.set_output(part, x("Compress", {rows, x("Equal", {parts, x.integer(part)})}, {{"axis", int64_t{0}}}));
  }
}

/// Rows that no index names are zero.
void dynamic_stitch(Expander& x) {
  if (x.input_count() % 2 != 0) fail<ModelError>("each tensor of indices needs one of data");
  const size_t count = x.input_count() / 2;
  ValueIds all_indices;
  ValueIds all_rows;
  for (size_t part = 0; part < count; ++part) {
    const ValueId indices = x.cast(indices_input(x, part), DType::int64);
    const ValueId data = x.input(count + part);
    require_prefix(x, data, x.shape(indices), "the data's shape must begin with that of its indices");
    all_indices.push_back(merge_leading(x, indices, x.rank(indices)));
    all_rows.push_back(merge_leading(x, data, x.rank(indices)));
  }
  const ValueId indices = concat(x, all_indices, 0);
  const ValueId rows = concat(x, all_rows, 0);
  const ValueId last = x("ReduceMax", {concat(x, {indices, x.list(Shape(1, Expr(-1)))}, 0)});
  Shape shape = x.shape(rows);
  shape[0] = max(x.ints(last)[0] + 1, 0);
  x.set_output(0, scatter(x, filled(x, x.dtype(rows), 0, shape), unsqueeze(x, indices, {1}), rows));
}

}  // namespace

void register_indexing(Registry& registry) {
  registry.add<Expansion>("tf.Gather", {2, 2}, gather_slices);
  registry.add<Expansion>("tf.GatherV2", {3, 3}, gather_slices);
  registry.add<Expansion>("tf.GatherNd", {2, 2}, gather_nd);
  registry.add<Expansion>("tf.ScatterNd", {3, 3}, scatter_nd);
  registry.add<Expansion>("tf.ScatterNdNonAliasingAdd", {3, 3}, scatter_into<Update::add>);
  registry.add<Expansion>("tf.TensorScatterUpdate", {3, 3}, scatter_into<Update::replace>);
  registry.add<Expansion>("tf.TensorScatterAdd", {3, 3}, scatter_into<Update::add>);
  registry.add<Expansion>("tf.TensorScatterSub", {3, 3}, scatter_into<Update::subtract>);
  registry.add<Expansion>("tf.TensorScatterMin", {3, 3}, scatter_into<Update::min>);
  registry.add<Expansion>("tf.TensorScatterMax", {3, 3}, scatter_into<Update::max>);
  registry.add<Expansion>("tf.SparseToDense", {4, 4}, sparse_to_dense);
  registry.add<Expansion>("tf.OneHot", {4, 4}, one_hot);
  registry.add<Expansion>("tf.InvertPermutation", {1, 1}, invert_permutation);
  registry.add<Expansion>("tf.DynamicPartition", {2, 2, Arity::kMany}, dynamic_partition);
  registry.add<Expansion>("tf.DynamicStitch", {2, Arity::kMany}, dynamic_stitch);
  registry.add<Expansion>("tf.ParallelDynamicStitch", {2, Arity::kMany}, dynamic_stitch);
}

}  // namespace lamina::ops::tensorflow::arrays
