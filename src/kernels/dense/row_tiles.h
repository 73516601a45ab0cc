#pragma once

#include <array>

#include "kernels/dense/product.h"
#include "kernels/dense/strip.h"

namespace lamina::kernels {

/// Where a few consecutive rows of a product lie. Spare pointers repeat the last row.
struct RowTile {
  int rows;
  bool straight;  ///< The tile is full, inside the input, and within one line along the innermost axis.
  /// Null if all taps of all rows lie inside the input, at fixed offsets from `a`. Otherwise kTileRows
  /// pointers for each tap, to the input or to zeros.
  const float* const* tap_table;
  const float* a[kTileRows];
  float* c[kTileRows];
  const float* residual[kTileRows];
};

/// Cuts the rows of a product into tiles, in order. A tile may span the end of an axis.
class RowTiles {
 public:
  /// `tap_offsets` lead from a row's first tap to each tap. `zeros` stands in for a pixel of padding.
  RowTiles(const Product& product, std::span<const int64_t> tap_offsets, const float* zeros);

  int64_t rows_left() const { return rows_left_; }

  /// `table` has room for a tap table, which is filled if the tile needs one.
  void next(RowTile& tile, const float** table);

 private:
  /// For each sliding axis, the input index of a row's first tap.
  using Corner = std::array<int64_t, 3>;

  Corner corner() const;
  bool is_inside(const Corner& corner) const;
  void fill_table(const Corner& corner, const float* row, const float** table) const;
  void locate(RowTile& tile, int64_t first, int64_t count) const;
  void advance(int64_t rows);
  void next_anywhere(RowTile& tile, const float** table);
  int64_t count_straight_rows() const;

  const Product& product_;
  std::span<const int64_t> tap_offsets_;
  const float* zeros_;
  int64_t rows_left_ = 1;
  int64_t straight_rows_ = 0;  ///< So many more can go into straight tiles, which need no checks.
  std::array<int64_t, kMaxRank> index_;
  const float* a_;
  float* c_;
  const float* residual_;
  // Always three axes; the outer ones are trivial if the product has fewer.
  std::array<Sliding, 3> sliding_;
  std::array<int64_t, 3> taps_;
  std::array<int64_t, 3> corner_limit_;  ///< A window fits if its corner is from 0 to below this.
};

}  // namespace lamina::kernels
