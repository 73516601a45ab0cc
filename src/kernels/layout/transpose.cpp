#include "kernels/layout/transpose.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/layout/transpose.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lamina::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using std::int64_t;
using Word = std::uint32_t;

struct Matrix {
  const Word* from;
  int64_t from_stride;
  Word* to;
  int64_t to_stride;
  int64_t rows;
  int64_t columns;

  Matrix part(int64_t row, int64_t column, int64_t most_rows, int64_t most_columns) const {
    return {from + row * from_stride + column, from_stride,
            to + column * to_stride + row,     to_stride,
            std::min(most_rows, rows - row),   std::min(most_columns, columns - column)};
  }
};

void by_elements(const Matrix& m) {
  if (m.rows >= m.columns) {
    for (int64_t column = 0; column < m.columns; ++column) {
      for (int64_t row = 0; row < m.rows; ++row)
        m.to[column * m.to_stride + row] = m.from[row * m.from_stride + column];
    }
  } else {
    for (int64_t row = 0; row < m.rows; ++row) {
      for (int64_t column = 0; column < m.columns; ++column)
        m.to[column * m.to_stride + row] = m.from[row * m.from_stride + column];
    }
  }
}

/// Three planes into packed pixels.
void interleave(const Matrix& m) {
  const hn::ScalableTag<Word> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  int64_t i = 0;
  for (; i + lanes <= m.columns; i += lanes) {
    hn::StoreInterleaved3(hn::LoadU(d, m.from + i), hn::LoadU(d, m.from + m.from_stride + i),
                          hn::LoadU(d, m.from + 2 * m.from_stride + i), d, m.to + 3 * i);
  }
  by_elements(m.part(0, i, 3, lanes));
}

/// Packed pixels into three planes.
void deinterleave(const Matrix& m) {
  const hn::ScalableTag<Word> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  int64_t i = 0;
  for (; i + lanes <= m.rows; i += lanes) {
    hn::Vec<decltype(d)> a, b, c;
    hn::LoadInterleaved3(d, m.from + 3 * i, a, b, c);
    hn::StoreU(a, d, m.to + i);
    hn::StoreU(b, d, m.to + m.to_stride + i);
    hn::StoreU(c, d, m.to + 2 * m.to_stride + i);
  }
  by_elements(m.part(i, 0, lanes, 3));
}

#if HWY_TARGET == HWY_SCALAR
void by_quads(const Matrix& m) { by_elements(m); }
#else
HWY_INLINE void transpose_quad(const Matrix& m, int64_t row, int64_t column) {
  const hn::FixedTag<Word, 4> d;
  const Word* from = m.from + row * m.from_stride + column;
  const auto r0 = hn::LoadU(d, from);
  const auto r1 = hn::LoadU(d, from + m.from_stride);
  const auto r2 = hn::LoadU(d, from + 2 * m.from_stride);
  const auto r3 = hn::LoadU(d, from + 3 * m.from_stride);
  const auto even_low = hn::InterleaveLower(d, r0, r2);
  const auto odd_low = hn::InterleaveLower(d, r1, r3);
  const auto even_high = hn::InterleaveUpper(d, r0, r2);
  const auto odd_high = hn::InterleaveUpper(d, r1, r3);
  Word* to = m.to + column * m.to_stride + row;
  hn::StoreU(hn::InterleaveLower(d, even_low, odd_low), d, to);
  hn::StoreU(hn::InterleaveUpper(d, even_low, odd_low), d, to + m.to_stride);
  hn::StoreU(hn::InterleaveLower(d, even_high, odd_high), d, to + 2 * m.to_stride);
  hn::StoreU(hn::InterleaveUpper(d, even_high, odd_high), d, to + 3 * m.to_stride);
}

/// In squares of four by four. The lines that lie further apart may all share one cache set, so each is
/// finished before the next are begun.
void by_quads(const Matrix m) {
  const int64_t rows = m.rows & ~int64_t{3};
  const int64_t columns = m.columns & ~int64_t{3};
  if (std::abs(m.from_stride) > std::abs(m.to_stride)) {
    for (int64_t row = 0; row < rows; row += 4) {
      for (int64_t column = 0; column < columns; column += 4) transpose_quad(m, row, column);
    }
  } else {
    for (int64_t column = 0; column < columns; column += 4) {
      for (int64_t row = 0; row < rows; row += 4) transpose_quad(m, row, column);
    }
  }
  if (rows < m.rows) by_elements(m.part(rows, 0, 3, columns));
  if (columns < m.columns) by_elements(m.part(0, columns, m.rows, 3));
}
#endif

}  // namespace

void transpose_words(const Word* from, int64_t from_stride, Word* to, int64_t to_stride, int64_t rows,
                     int64_t columns) {
  const Matrix m{from, from_stride, to, to_stride, rows, columns};
  if (rows == 3 && to_stride == 3) return interleave(m);
  if (columns == 3 && from_stride == 3) return deinterleave(m);
  // Blocks use whole cache lines on both sides. The short side goes first, so the long one is swept once.
  constexpr int64_t kSide = 64;
  for (int64_t outer = 0; outer < std::max(rows, columns); outer += kSide) {
    for (int64_t inner = 0; inner < std::min(rows, columns); inner += kSide) {
      by_quads(rows >= columns ? m.part(outer, inner, kSide, kSide) : m.part(inner, outer, kSide, kSide));
    }
  }
}

}  // namespace lamina::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::kernels {

HWY_EXPORT(transpose_words);

void transpose(const std::uint32_t* from, std::int64_t from_stride, std::uint32_t* to, std::int64_t to_stride,
               std::int64_t rows, std::int64_t columns) {
  HWY_DYNAMIC_DISPATCH(transpose_words)(from, from_stride, to, to_stride, rows, columns);
}

}  // namespace lamina::kernels
#endif
