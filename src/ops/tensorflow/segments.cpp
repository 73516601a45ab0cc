// Reductions of the rows that share an id, and counts of equal integers.

#include "ops/dtype_attribute.h"
#include "ops/tensorflow/terms.h"

namespace lamina::ops::tensorflow {
namespace {

enum class Fold : std::uint8_t { sum, product, max, min, mean, sum_over_root };

const char* reduction_name(Fold fold) {
  switch (fold) {
    case Fold::product: return "mul";
    case Fold::max: return "max";
    case Fold::min: return "min";
    default: return "add";
  }
}

bool compares(Fold fold) { return fold == Fold::max || fold == Fold::min; }

/// The number that changes nothing when it is folded in.
Term neutral(const Term& data, Fold fold) {
  if (!compares(fold)) return data.number(fold == Fold::product ? 1 : 0);
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return is_float(data.dtype()) ? data.number(fold == Fold::min ? kInfinity : -kInfinity)
                                : data.limit(fold == Fold::min);
}

/// Folds the rows of `data` into `count` rows that begin as `start`. Those whose id is `count` are dropped.
Term scattered(const Term& data, const Term& ids, Expr count, Fold fold, const Term& start) {
  Expander& x = data.expander();
  const Shape dims = data.shape();
  const Shape leading(dims.begin(), dims.begin() + std::min(ids.rank(), data.rank()));
  require_same_dims(x, ids.shape(), leading, "the data's shape must start with that of the ids");
  Shape shape(1, count + 1);
  shape.insert(shape.end(), dims.begin() + ids.rank(), dims.end());

  const ValueId rows =
      x("ScatterND", {start.expand(shape).id(), ids.padded_to(ids.rank() + 1).id(), data.id()},
        {{"reduction", reduction_name(fold)}});
  return {x, x.narrow(rows, 0, 0, count)};
}

Term scattered(const Term& data, const Term& ids, Expr count, Fold fold) {
  return scattered(data, ids, count, fold, neutral(data, fold));
}

Expr count_input(Expander& x, size_t input, std::string_view name) {
  const Expr count = integer_input(x, input, name);
  x.require(sym::less_equal(0, count), text("'{}' must not be negative", name));
  return count;
}

Term below(const Term& ids, Expr count) {
  return ids.checked(ids < integer_term(ids.expander(), count),
                     "each segment id must be below 'num_segments'");
}

/// A negative id drops its row. Extremes start from the finite limits.
template <Fold kFold>
void unsorted(Expander& x) {
  const Expr count = count_input(x, 2, "num_segments");
  const Term ids = below(index_term(x, 1, "segment_ids"), count);
  const Term data = term(x, 0);
  const Term start = compares(kFold) ? data.limit(kFold == Fold::min) : neutral(data, kFold);
  scattered(data, ids.unless(ids < 0, integer_term(x, count)), count, kFold, start).set_output();
}

/// The ids are input `input`, and the next one, if there is any, says how many segments there are.
void fold_sorted(Expander& x, const Term& data, size_t input, Fold fold) {
  ranked_term(x, input, 1, "segment_ids");
  Term ids = index_term(x, input, "segment_ids");
  const Term preceded = Term(x, x.list({0})).apply("Concat", ids, {{"axis", int64_t{0}}});
  const Term previous(x, x.narrow(preceded.id(), 0, 0, ids.shape()[0]));
  ids = ids.checked(ids >= previous, "the segment ids must be sorted and not negative");
  Expr count;
  if (x.input_count() > input + 1) {
    count = count_input(x, input + 1, "num_segments");
    ids = below(ids, count);
  } else {
    count = sym::max(x.ints((ids.reduce("ReduceMax", {0}).at_least(-1) + 1).id())[0], 0);
  }

  const Term result = scattered(data, ids, count, fold);
  if (fold == Fold::sum || fold == Fold::product) return result.set_output();
  const Term sizes =
      scattered(ids.number(1).expand(ids.shape()), ids, count, Fold::sum).padded_to(data.rank());
  if (compares(fold)) return result.unless(sizes.equals(0), 0).set_output();
  const Term divisor = sizes.at_least(1).cast(data.dtype());
  (result / (fold == Fold::mean ? divisor : divisor.apply("Sqrt"))).set_output();
}

template <Fold kFold>
void sorted(Expander& x) {
  fold_sorted(x, term(x, 0), 1, kFold);
}

template <Fold kFold>
void sparse(Expander& x) {
  ranked_term(x, 1, 1, "indices");
  const Term indices = index_term(x, 1, "indices");
  fold_sorted(x, term(x, 0).apply("Gather", indices.checked(indices >= 0, "an index must not be negative")),
              2, kFold);
}

/// Empty weights mean that each value counts as 1.
Term bin_weights(Expander& x, const Shape& shape) {
  const Term weights = term(x, 2);
  if (weights.shape() != shape && x.fixed(sym::equal(sym::product(weights.shape()), 0)) != 0)
    return weights.number(1).expand(shape);
  require_same_dims(x, weights.shape(), shape, "the weights must be empty, or one for each value");
  return weights;
}

/// Values of `size` or more are not counted. With `by_row`, each row of a matrix has its own bins.
void count_bins(Expander& x, bool by_row) {
  const Expr size = count_input(x, 1, "size");
  const Term given = index_term(x, 0, "values");
  const Term values = given.checked(given >= 0, "a value to count must not be negative");
  const Term width = integer_term(x, size);
  const Expr rows = by_row ? values.shape()[0] : 1;
  const Term bins = (by_row ? values + (iota_term(x, rows) * width).padded_to(2) : values)
                        .unless(values >= width, integer_term(x, rows * size));
  const Term counts =
      x.attributes().get_flag("binary_output")
          ? scattered(term(x, 2).number(1).expand(values.shape()), bins, rows * size, Fold::max).at_least(0)
          : scattered(bin_weights(x, values.shape()), bins, rows * size, Fold::sum);
  (by_row ? counts.reshape({rows, size}) : counts).set_output();
}

void dense_bincount(Expander& x) {
  const int rank = term(x, 0).rank();
  if (rank > 2) fail<ModelError>("the input must have at most two axes, but has {}", rank);
  count_bins(x, rank == 2);
}

/// Values outside the range go into the first and the last bin.
void histogram(Expander& x) {
  const Expr count = integer_input(x, 2, "nbins");
  x.require(sym::less(0, count), "'nbins' must be positive");
  const Term range = ranked_term(x, 1, 1, "value_range").cast(DType::float64);
  x.require(sym::equal(range.shape()[0], 2), "'value_range' must have two elements");
  const auto end = [&](int64_t index) { return range.apply("Gather", integer_term(x, index)); };
  const Term bins = integer_term(x, count).cast(DType::float64);
  const Term span = end(1) - end(0);
  const Term width = span.checked(span > 0, "'value_range' must rise") / bins;
  const Term values = term(x, 0).cast(DType::float64);
  const Term places = (values.checked(values.equals(values), "the values must not be NaN") - end(0)) / width;
  const Term one(x, x.number(dtype_attribute(x.attributes(), "dtype", DType::int32), 1));
  scattered(one.expand(places.shape()), places.at_least(0).at_most(bins - 1).cast(DType::int64), count,
            Fold::sum)
      .set_output();
}

constexpr NamedRecipe kRecipes[] = {
    {"Bincount", {3, 3}, [](Expander& x) { count_bins(x, false); }},
    {"DenseBincount", {3, 3}, dense_bincount},
    {"HistogramFixedWidth", {3, 3}, histogram},
    {"SegmentMax", {2, 2}, sorted<Fold::max>},
    {"SegmentMean", {2, 2}, sorted<Fold::mean>},
    {"SegmentMin", {2, 2}, sorted<Fold::min>},
    {"SegmentProd", {2, 2}, sorted<Fold::product>},
    {"SegmentSum", {2, 2}, sorted<Fold::sum>},
    {"SparseSegmentMean", {3, 3}, sparse<Fold::mean>},
    {"SparseSegmentMeanWithNumSegments", {4, 4}, sparse<Fold::mean>},
    {"SparseSegmentSqrtN", {3, 3}, sparse<Fold::sum_over_root>},
    {"SparseSegmentSqrtNWithNumSegments", {4, 4}, sparse<Fold::sum_over_root>},
    {"SparseSegmentSum", {3, 3}, sparse<Fold::sum>},
    {"SparseSegmentSumWithNumSegments", {4, 4}, sparse<Fold::sum>},
    {"UnsortedSegmentMax", {3, 3}, unsorted<Fold::max>},
    {"UnsortedSegmentMin", {3, 3}, unsorted<Fold::min>},
    {"UnsortedSegmentProd", {3, 3}, unsorted<Fold::product>},
    {"UnsortedSegmentSum", {3, 3}, unsorted<Fold::sum>},
};

}  // namespace

void register_segments(Registry& registry) { add_named_recipes(registry, kRecipes); }

}  // namespace lamina::ops::tensorflow
