// Operators that look for values.
#include "ops/tensorflow/arrays/steps.h"

namespace lamina::ops::tensorflow::arrays {
namespace {

/// For each value, how many entries of the sorted list in its row come before it. With `after_equals`, equal
/// entries do.
class SearchSorted final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    node.output(0).dtype = DType::int64;
    node.common_dtype(0, 2);
    after_equals_ = node.attributes().get_flag("after_equals");
    const Shape values = node.shape(1, 2);
    node.require(equal(node.shape(0, 2)[0], values[0]), "each row of values needs one sorted list");
    node.set_output(0, DType::int64, values);
  }

  void map_axes(const Operands& /*operands*/, AxisMap& map) const override {
    map.input(0)[0] = AxisUse::same(0);
    layout::map_same_axes(map, 1);
  }

  void run(const Call& call) const override {
    visit_dtype(call.inputs[0].dtype, [&]<class T>(T) {
      for (int64_t row = call.box[0].begin; row < call.box[0].end; ++row) {
        for (int64_t i = call.box[1].begin; i < call.box[1].end; ++i)
          at<int64_t>(call.outputs[0], row, i) = search(call.inputs[0], row, at<T>(call.inputs[1], row, i));
      }
    });
  }

 private:
  template <class T>
  static T& at(const View& matrix, int64_t row, int64_t column) {
    return matrix.data<T>()[row * matrix.strides[0] + column * matrix.strides[1]];
  }

  template <class T>
  int64_t search(const View& lists, int64_t row, T value) const {
    using Wide = std::conditional_t<kIsHalf<T>, float, T>;
    const auto wanted = static_cast<Wide>(value);
    int64_t low = 0;
    for (int64_t high = lists.shape[1]; low < high;) {
      const int64_t middle = low + (high - low) / 2;
      const auto entry = static_cast<Wide>(at<T>(lists, row, middle));
      if (after_equals_ ? !(wanted < entry) : entry < wanted) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  bool after_equals_ = false;
};

ValueId search_sorted(Expander& x, ValueId lists, ValueId values, bool after_equals) {
  return x("lamina.SearchSorted", {lists, values}, {{"after_equals", int64_t{after_equals}}});
}

template <bool kUpper>
void bound(Expander& x) {
  x.set_output(0, as_index_type(x, search_sorted(x, x.input(0), x.input(1), kUpper), "out_type"));
}

void bucketize(Expander& x) {
  const std::vector<float> given = x.attributes().get_floats("boundaries");
  if (!std::ranges::is_sorted(given)) fail<ModelError>("'boundaries' must be sorted");
  const DType dtype = x.dtype(x.input(0)) == DType::float64 ? DType::float64 : DType::float32;
  const std::vector<double> boundaries(given.begin(), given.end());
  const ValueId list = x.constant(tensor_of_doubles(dtype, Ints{1, std::ssize(given)}, boundaries));
  const Shape shape = x.shape(x.input(0));
  const ValueId row = x.reshape(x.cast(x.input(0), dtype), {1, sym::product(shape)});
  x.set_output(0, x.reshape(x.cast(search_sorted(x, list, row, true), DType::int32), shape));
}

void where(Expander& x) {
  const ValueId coordinates = x.narrow(x("NonZero", {x.input(0)}), 0, 0, x.rank(x.input(0)));
  x.set_output(0, x.transpose(coordinates, {1, 0}));
}

/// The distinct slices in the order in which they appear. No NaN equals another.
struct Distinct {
  ValueId slices;
  ValueId firsts;   ///< Where each first appears.
  ValueId inverse;  ///< For each slice of the input, which it is.
  ValueId counts;
};

Distinct distinct(Expander& x, ValueId value, int axis) {
  const Attributes attributes{{"axis", int64_t{axis}}, {"sorted", int64_t{0}}, {"equal_nan", int64_t{0}}};
  const ValueIds results = x.add_node("Unique", {value}, attributes, 4);
  return {results[0], results[1], results[2], results[3]};
}

void unique(Expander& x) {
  const bool has_axis = x.input_count() > 1 && !list_input(x, 1, "axis").empty();
  const Distinct found = has_axis ? distinct(x, x.input(0), axis_input(x, 1, x.rank(x.input(0))))
                                  : distinct(x, x.with_rank(x.input(0), 1, "x"), 0);
  x.set_output(0, found.slices);
  x.set_output(1, as_index_type(x, found.inverse, "out_idx"));
  x.set_output(2, as_index_type(x, found.counts, "out_idx"));
}

/// With the unwanted values in front, a value stays if it first appears after them.
void list_diff(Expander& x) {
  const ValueId values = x.with_rank(x.input(0), 1, "x");
  const ValueId unwanted = x.with_rank(x.input(1), 1, "y");
  const Expr start = x.shape(unwanted)[0];
  const Distinct found = distinct(x, concat(x, {unwanted, values}, 0), 0);
  const ValueId firsts = gather(x, found.firsts, x.narrow(found.inverse, 0, start, x.shape(values)[0]), 0);
  const ValueId places = squeeze(x, x("NonZero", {x("GreaterOrEqual", {firsts, x.integer(start)})}), {0});
  x.set_output(0, gather(x, values, places, 0));
  x.set_output(1, as_index_type(x, places, "out_idx"));
}

}  // namespace

void register_sets(Registry& registry) {
  registry.add<SearchSorted>("lamina.SearchSorted", {2, 2});
  registry.add<Expansion>("tf.LowerBound", {2, 2}, bound<false>);
  registry.add<Expansion>("tf.UpperBound", {2, 2}, bound<true>);
  registry.add<Expansion>("tf.Bucketize", {1, 1}, bucketize);
  registry.add<Expansion>("tf.Where", {1, 1}, where);
  registry.add<Expansion>("tf.Unique", {1, 1, 2}, unique);
  registry.add<Expansion>("tf.UniqueV2", {2, 2, 2}, unique);
  registry.add<Expansion>("tf.UniqueWithCounts", {1, 1, 3}, unique);
  registry.add<Expansion>("tf.UniqueWithCountsV2", {2, 2, 3}, unique);
  registry.add<Expansion>("tf.ListDiff", {2, 2, 2}, list_diff);
}

}  // namespace lamina::ops::tensorflow::arrays
