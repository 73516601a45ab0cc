#include "kernels/dense/row_tiles.h"

namespace lamina::kernels {
namespace {

bool is_below(int64_t index, int64_t limit) {
  return static_cast<uint64_t>(index) < static_cast<uint64_t>(limit);
}

}  // namespace

RowTiles::RowTiles(const Product& product, std::span<const int64_t> tap_offsets, const float* zeros)
    : product_(product),
      tap_offsets_(tap_offsets),
      zeros_(zeros),
      a_(product.a),
      c_(product.c),
      residual_(product.residual) {
  for (size_t axis = 0; axis < product.axes.size(); ++axis) {
    rows_left_ *= product.axes[axis].count;
    index_[axis] = 0;
  }
  if (!product.padded) return;
  const size_t trivial = 3 - product.sliding.size();
  for (size_t axis = 0; axis < 3; ++axis) {
    sliding_[axis] = axis < trivial ? Sliding{0, 0, 0, 1, 0} : product.sliding[axis - trivial];
    taps_[axis] = axis < trivial ? 1 : product.weights.tap_axes[axis - trivial].count;
    corner_limit_[axis] =
        std::max<int64_t>(0, sliding_[axis].size - (taps_[axis] - 1) * sliding_[axis].dilation);
  }
}

RowTiles::Corner RowTiles::corner() const {
  Corner corner{};
  for (size_t back = 1; back <= product_.sliding.size(); ++back) {
    const Sliding& sliding = sliding_[3 - back];
    corner[3 - back] = sliding.first + index_[product_.axes.size() - back] * sliding.stride;
  }
  return corner;
}

bool RowTiles::is_inside(const Corner& corner) const {
  return is_below(corner[0], corner_limit_[0]) && is_below(corner[1], corner_limit_[1]) &&
         is_below(corner[2], corner_limit_[2]);
}

void RowTiles::fill_table(const Corner& corner, const float* row, const float** table) const {
  const auto has = [&](size_t axis, int64_t tap) {
    return is_below(corner[axis] + tap * sliding_[axis].dilation, sliding_[axis].size);
  };
  const int64_t* offset = tap_offsets_.data();
  for (int64_t z = 0; z < taps_[0]; ++z) {
    for (int64_t y = 0; y < taps_[1]; ++y) {
      const bool has_line = has(0, z) && has(1, y);
      for (int64_t x = 0; x < taps_[2]; ++x, ++offset, table += kTileRows) {
        *table = has_line && has(2, x) ? row + *offset : zeros_;
      }
    }
  }
}

/// `rows` must not lead past the end of the innermost axis.
inline void RowTiles::advance(int64_t rows) {
  rows_left_ -= rows;
  for (size_t axis = product_.axes.size(); axis-- > 0; rows = 1) {
    const RowAxis& along = product_.axes[axis];
    const bool wraps = index_[axis] + rows == along.count;
    const int64_t move = wraps ? -index_[axis] : rows;
    index_[axis] += move;
    a_ += move * along.a_step;
    c_ += move * along.c_step;
    residual_ += move * along.residual_step;
    if (!wraps) return;
  }
}

/// Fills in `count` rows of a tile, from the present one on along the innermost axis.
inline void RowTiles::locate(RowTile& tile, int64_t first, int64_t count) const {
  const RowAxis inner = product_.axes.back();
  const float* a = a_;
  float* c = c_;
  const float* residual = residual_;
#pragma GCC unroll 6
  for (int64_t i = 0; i < count; ++i, a += inner.a_step, c += inner.c_step, residual += inner.residual_step) {
    tile.a[first + i] = a;
    tile.c[first + i] = c;
    tile.residual[first + i] = residual;
  }
}

int64_t RowTiles::count_straight_rows() const {
  const int64_t in_line = product_.axes.back().count - index_[product_.axes.size() - 1];
  const int64_t rows = std::min(in_line, rows_left_ - kTileRows);
  if (!product_.padded || rows < kTileRows) return rows;
  const Corner first = corner();
  return is_inside(first) ? std::min(rows, (corner_limit_[2] - 1 - first[2]) / sliding_[2].stride + 1) : 0;
}

void RowTiles::next(RowTile& tile, const float** table) {
  if (straight_rows_ < kTileRows) straight_rows_ = count_straight_rows();
  tile.straight = straight_rows_ >= kTileRows;
  if (!tile.straight) return next_anywhere(tile, table);
  tile.rows = kTileRows;
  tile.tap_table = nullptr;
  locate(tile, 0, kTileRows);
  advance(kTileRows);
  straight_rows_ -= kTileRows;
}

void RowTiles::next_anywhere(RowTile& tile, const float** table) {
  // The last two tiles share their rows evenly, because a very short tile cannot keep the FMA units busy.
  const int64_t rows = rows_left_ >= 2 * kTileRows ? kTileRows
                       : rows_left_ > kTileRows    ? (rows_left_ + 1) / 2
                                                   : rows_left_;
  const RowAxis inner = product_.axes.back();
  Corner corners[kTileRows];
  bool inside = true;
  for (int64_t row = 0; row < rows;) {
    const int64_t count = std::min(rows - row, inner.count - index_[product_.axes.size() - 1]);
    locate(tile, row, count);
    if (product_.padded) {
      const Corner first = corner();
      for (int64_t i = 0; i < count; ++i) {
        corners[row + i] = {first[0], first[1], first[2] + i * sliding_[2].stride};
      }
      inside = inside && is_inside(first) && is_inside(corners[row + count - 1]);
    }
    advance(count);
    row += count;
  }
  for (int64_t row = rows; row < kTileRows; ++row) {
    tile.a[row] = tile.a[rows - 1];
    tile.c[row] = tile.c[rows - 1];
    tile.residual[row] = tile.residual[rows - 1];
  }
  tile.rows = static_cast<int>(rows);
  tile.tap_table = inside ? nullptr : table;
  if (inside) return;
  for (int64_t row = 0; row < kTileRows; ++row) {
    fill_table(corners[std::min(row, rows - 1)], tile.a[row], table + row);
  }
}

}  // namespace lamina::kernels
