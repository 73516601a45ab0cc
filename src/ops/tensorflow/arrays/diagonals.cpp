// Operators on the diagonals of matrices. Diagonal d holds the elements whose column less their row is d.
#include "ops/tensorflow/arrays/steps.h"

namespace lamina::ops::tensorflow::arrays {
namespace {

/// The diagonals from `low` to `high` of a matrix. Packed, each is a row, the highest first.
struct Band {
  int64_t low = 0;
  int64_t high = 0;
  // Whether a short diagonal above, or below, the main one lies at the end of its row.
  bool right_above = false;
  bool right_below = false;
  Expr rows;
  Expr columns;

  int64_t count() const { return high - low + 1; }
  Expr longest() const { return min(rows + std::min<int64_t>(high, 0), columns - std::max<int64_t>(low, 0)); }
  /// A single diagonal has no axis for its row.
  Shape packed_shape(Shape batch) const {
    if (count() > 1) batch.push_back(count());
    batch.push_back(longest());
    return batch;
  }
};

/// Version 1 has only the main diagonal, and version 2 no choice of alignment.
Band band_input(const Expander& x, size_t index, int version) {
  Band band;
  if (version == 1) return band;
  const Ints k = x.constant_ints(x.input(index));
  if (k.empty() || k.size() > 2 || k.front() > k.back() || k.front() < INT32_MIN || k.back() > INT32_MAX)
    fail<ModelError>("'k' is {}, but must be one diagonal, or the lowest and the highest", list_text(k));
  band.low = k.front();
  band.high = k.back();
  if (version == 2) return band;
  const size_t align =
      layout::choice_index(x.attributes(), "align", {"RIGHT_LEFT", "RIGHT_RIGHT", "LEFT_RIGHT", "LEFT_LEFT"});
  band.right_above = align < 2;
  band.right_below = align == 1 || align == 2;
  return band;
}

/// Gives the band the size of the matrices in input 0, and returns the dims of their batch.
Shape fit_to_input(Expander& x, Band& band) {
  Shape shape = x.shape(ranked_input(x, 0, "input", 2));
  band.rows = shape[shape.size() - 2];
  band.columns = shape.back();
  for (const int64_t k : {band.low, band.high}) {
    if (k == 0) continue;
    x.require(logical_and(less(-band.rows, k), less(k, band.columns)), "a diagonal must lie in the matrix");
  }
  shape.resize(shape.size() - 2);
  return shape;
}

/// For a tensor of diagonals' numbers: where each diagonal begins in the matrix and in its packed row.
struct Placement {
  ValueId row;
  ValueId column;
  ValueId length;
  ValueId offset;
};

Placement place(Expander& x, const Band& band, ValueId d) {
  const ValueId zero = x.integer(0);
  const ValueId column = x("Max", {d, zero});
  const ValueId row = x("Sub", {column, d});
  const ValueId length =
      x("Min", {x("Sub", {x.integer(band.rows), row}), x("Sub", {x.integer(band.columns), column})});
  const ValueId slack = x("Sub", {x.integer(band.longest()), length});
  const ValueId offset =
      x("Where", {x("Less", {d, zero}), band.right_below ? slack : zero, band.right_above ? slack : zero});
  return {row, column, length, offset};
}

/// Whether 0 <= value < end.
ValueId is_below(Expander& x, ValueId value, ValueId end) {
  return x("And", {x("GreaterOrEqual", {value, x.integer(0)}), x("Less", {value, end})});
}

/// The element of each matrix at `row` and `column` where `exists`, and that of `otherwise` elsewhere.
ValueId pick(Expander& x, ValueId matrices, ValueId row, ValueId column, ValueId exists, ValueId otherwise) {
  // A border gives the places that do not exist something to read, even in an empty matrix.
  const Shape shape = x.shape(matrices);
  const Expr size = shape[shape.size() - 2] * shape.back();
  Shape flat_shape(shape.begin(), shape.end() - 1);
  flat_shape.back() = size;
  std::vector<Margin> border(flat_shape.size());
  border.back().after = 1;
  const ValueId flat = pad(x, x.reshape(matrices, flat_shape), border);
  const ValueId position = x("Add", {x("Mul", {row, x.integer(shape.back())}), column});
  const ValueId picked = gather(x, flat, x("Where", {exists, position, x.integer(size)}), -1);
  return x("Where", {exists, picked, otherwise});
}

/// Matrices with these packed diagonals, and elsewhere the elements of `background`.
ValueId unpack_band(Expander& x, const Band& band, ValueId packed, ValueId background) {
  if (band.count() == 1) packed = unsqueeze(x, packed, {-2});
  const ValueId columns = iota(x, band.columns);
  const ValueId d = x("Sub", {columns, unsqueeze(x, iota(x, band.rows), {1})});
  const Placement at = place(x, band, d);
  const ValueId row = x("Sub", {x.integer(band.high), d});
  const ValueId column = x("Add", {x("Sub", {columns, at.column}), at.offset});
  return pick(x, packed, row, column, is_below(x, row, x.integer(band.count())), background);
}

ValueId padding_input(Expander& x, size_t index, int version) {
  return version == 1 ? x.number(x.dtype(x.input(0)), 0) : scalar_input(x, index, "padding_value");
}

template <int kVersion>
void matrix_diag(Expander& x) {
  Band band = band_input(x, 1, kVersion);
  const Shape shape = x.shape(ranked_input(x, 0, "diagonal", band.count() > 1 ? 2 : 1));
  if (band.count() > 1) x.require(equal(shape[shape.size() - 2], band.count()), "each diagonal needs a row");
  const Expr least_rows = shape.back() - std::min<int64_t>(band.high, 0);
  const Expr least_columns = shape.back() + std::max<int64_t>(band.low, 0);
  const Expr rows = kVersion == 1 ? -1 : list_input(x, 2, "num_rows", 1)[0];
  const Expr columns = kVersion == 1 ? -1 : list_input(x, 3, "num_cols", 1)[0];
  const Expr is_square = logical_and(equal(rows, -1), equal(columns, -1));
  const Expr side = max(least_rows, least_columns);
  band.rows = select(is_square, side, select(equal(rows, -1), least_rows, rows));
  band.columns = select(is_square, side, select(equal(columns, -1), least_columns, columns));
  x.require(equal(band.longest(), shape.back()), "the longest diagonal must just fit in the matrix");
  x.set_output(0, unpack_band(x, band, x.input(0), padding_input(x, 4, kVersion)));
}

template <int kVersion>
void matrix_set_diag(Expander& x) {
  Band band = band_input(x, 2, kVersion);
  const Shape shape = band.packed_shape(fit_to_input(x, band));
  const ValueId packed = x.with_rank(x.input(1), static_cast<int>(shape.size()), "diagonal");
  require_prefix(x, packed, shape, "the diagonals must fit the matrices");
  x.set_output(0, unpack_band(x, band, packed, x.input(0)));
}

template <int kVersion>
void matrix_diag_part(Expander& x) {
  Band band = band_input(x, 1, kVersion);
  fit_to_input(x, band);
  const ValueId d = x("Sub", {x.integer(band.high), unsqueeze(x, iota(x, band.count()), {1})});
  const Placement at = place(x, band, d);
  const ValueId step = x("Sub", {iota(x, band.longest()), at.offset});
  const ValueId packed = pick(x, x.input(0), x("Add", {at.row, step}), x("Add", {at.column, step}),
                              is_below(x, step, at.length), padding_input(x, 2, kVersion));
  x.set_output(0, band.count() == 1 ? squeeze(x, packed, {-2}) : packed);
}

void matrix_band_part(Expander& x) {
  ValueId value = ranked_input(x, 0, "input", 2);
  const Shape shape = x.shape(value);
  for (const bool below : {true, false}) {
    const Expr count = list_input(x, below ? 1 : 2, below ? "num_lower" : "num_upper", 1)[0];
    const Expr all = below ? shape[shape.size() - 2] : shape.back();
    if (proven(less(count, 0))) continue;
    x.require(less_equal(count, all), "the band must not be wider than the matrix");
    const Expr kept = select(less(count, 0), all, count);
    value = x("Trilu", {value, x.integer(below ? -kept : kept)}, {{"upper", int64_t{below}}});
  }
  x.set_output(0, value);
}

void diag(Expander& x) {
  const ValueId values = ranked_input(x, 0, "diagonal", 1);
  const Shape half = x.shape(values);
  const ValueId places = x.reshape(iota(x, sym::product(half)), half);
  Shape column = half;
  column.resize(2 * half.size(), 1);
  const ValueId on_diagonal = x("Equal", {x.reshape(places, column), places});
  x.set_output(0, x("Where", {on_diagonal, values, x.number(x.dtype(values), 0)}));
}

void diag_part(Expander& x) {
  const int rank = x.rank(ranked_input(x, 0, "input", 2));
  if (rank % 2 != 0) fail<ModelError>("the input must have an even rank, not {}", rank);
  Ints targets;
  for (int axis = 0; axis < rank; ++axis) targets.push_back(axis % (rank / 2));
  x.set_output(0, x("lamina.Diagonal", {x.input(0)}, {{"targets", std::move(targets)}}));
}

}  // namespace

void register_diagonals(Registry& registry) {
  registry.add<Expansion>("tf.MatrixDiag", {1, 1}, matrix_diag<1>);
  registry.add<Expansion>("tf.MatrixDiagV2", {5, 5}, matrix_diag<2>);
  registry.add<Expansion>("tf.MatrixDiagV3", {5, 5}, matrix_diag<3>);
  registry.add<Expansion>("tf.MatrixSetDiag", {2, 2}, matrix_set_diag<1>);
  registry.add<Expansion>("tf.MatrixSetDiagV2", {3, 3}, matrix_set_diag<2>);
  registry.add<Expansion>("tf.MatrixSetDiagV3", {3, 3}, matrix_set_diag<3>);
  registry.add<Expansion>("tf.MatrixDiagPart", {1, 1}, matrix_diag_part<1>);
  registry.add<Expansion>("tf.MatrixDiagPartV2", {3, 3}, matrix_diag_part<2>);
  registry.add<Expansion>("tf.MatrixDiagPartV3", {3, 3}, matrix_diag_part<3>);
  registry.add<Expansion>("tf.MatrixBandPart", {3, 3}, matrix_band_part);
  registry.add<Expansion>("tf.Diag", {1, 1}, diag);
  registry.add<Expansion>("tf.DiagPart", {1, 1}, diag_part);
}

}  // namespace lamina::ops::tensorflow::arrays
