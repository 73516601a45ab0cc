#include "kernels/dense/weights.h"

#include <cstring>

#include "kernels/dense/strip.h"
#include "kernels/dense/weight_memory.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/weights.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lamina::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int64_t kFloat = sizeof(float);

/// Strides count bytes.
struct Matrix {
  const std::byte* data;
  int64_t row_stride;
  int64_t column_stride;

  const std::byte* at(int64_t row, int64_t column) const {
    return data + row * row_stride + column * column_stride;
  }
};

void gather(Matrix from, Interval rows, Interval columns, float* panel) {
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for (int64_t column = columns.begin; column < columns.end; ++column) {
      std::memcpy(panel + row * kPanel + column, from.at(row, column), kFloat);
    }
  }
}

/// Fills as many rows and columns of a panel as blocks of 4x4 cover, from contiguous columns.
void transpose(Matrix from, int64_t rows, int64_t columns, float* panel) {
#if HWY_TARGET == HWY_SCALAR
  gather(from, {0, rows}, {0, columns}, panel);
#else
  const hn::Full128<float> floats;
  const hn::Full128<uint64_t> pairs;
  for (int64_t row = 0; row < rows; row += 4) {
    for (int64_t column = 0; column < columns; column += 4) {
      const auto read = [&](int64_t i) {
        const auto* bytes = reinterpret_cast<const uint8_t*>(from.at(row, column + i));
        return hn::BitCast(floats, hn::LoadU(hn::Full128<uint8_t>(), bytes));
      };
      const auto write_two_rows = [&](int64_t first, auto left, auto right) {
        float* const to = panel + (row + first) * kPanel + column;
        const auto a = hn::BitCast(pairs, left);
        const auto b = hn::BitCast(pairs, right);
        hn::StoreU(hn::BitCast(floats, hn::InterleaveLower(pairs, a, b)), floats, to);
        hn::StoreU(hn::BitCast(floats, hn::InterleaveUpper(pairs, a, b)), floats, to + kPanel);
      };
      const auto a = read(0);
      const auto b = read(1);
      const auto c = read(2);
      const auto d = read(3);
      write_two_rows(0, hn::InterleaveLower(floats, a, b), hn::InterleaveLower(floats, c, d));
      write_two_rows(2, hn::InterleaveUpper(floats, a, b), hn::InterleaveUpper(floats, c, d));
    }
  }
#endif
}

void pack_panel(Matrix from, int64_t rows, int64_t columns, float* panel) {
  if (columns < kPanel) std::memset(panel, 0, static_cast<size_t>(rows * kPanel * kFloat));
  const int64_t block_rows = from.row_stride == kFloat ? rows / 4 * 4 : 0;
  transpose(from, block_rows, columns / 4 * 4, panel);
  if (columns % 4 != 0) gather(from, {0, block_rows}, {columns / 4 * 4, columns}, panel);
  gather(from, {block_rows, rows}, {0, columns}, panel);
}

void pack_matrix(Matrix from, int64_t rows, int64_t columns, float* panels, int64_t panel_step) {
  const int64_t contiguous = from.column_stride == kFloat ? columns / kPanel : 0;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t panel = 0; panel < contiguous; ++panel) {
      std::memcpy(panels + panel * panel_step + row * kPanel, from.at(row, panel * kPanel), kPanel * kFloat);
    }
  }
  for (int64_t panel = contiguous; panel * kPanel < columns; ++panel) {
    pack_panel({from.at(0, panel * kPanel), from.row_stride, from.column_stride}, rows,
               std::min(kPanel, columns - panel * kPanel), panels + panel * panel_step);
  }
}

}  // namespace

void pack_block(const Weights& weights, int64_t group, Interval depth, Interval columns, float* panels,
                int64_t panel_step) {
  for (int64_t index = depth.begin; index < depth.end;) {
    const int64_t channel = index % weights.channels;
    int64_t offset = group * weights.group_stride + columns.begin * weights.column_stride +
                     channel * weights.channel_stride;
    int64_t tap = index / weights.channels;
    for (size_t axis = weights.tap_axes.size(); axis-- > 0; tap /= weights.tap_axes[axis].count) {
      offset += tap % weights.tap_axes[axis].count * weights.tap_axes[axis].stride;
    }
    const int64_t rows = std::min(weights.channels - channel, depth.end - index);
    pack_matrix(
        {weights.data + offset * kFloat, weights.channel_stride * kFloat, weights.column_stride * kFloat},
        rows, columns.size(), panels + (index - depth.begin) * kPanel, panel_step);
    index += rows;
  }
}

}  // namespace lamina::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::kernels {

HWY_EXPORT(pack_block);

void pack_block(const Weights& weights, int64_t group, Interval depth, Interval columns, float* panels,
                int64_t panel_step) {
  HWY_DYNAMIC_DISPATCH(pack_block)(weights, group, depth, columns, panels, panel_step);
}

int64_t Weights::taps() const {
  int64_t count = 1;
  for (const TapAxis& axis : tap_axes) count *= axis.count;
  return count;
}

int64_t PackedWeights::bytes(const Weights& weights) {
  const int64_t dims[] = {weights.groups, round_up(weights.columns, kPanel), weights.depth(), sizeof(float)};
  return checked_product(dims);
}

PackedWeights::PackedWeights(const Weights& weights, ParallelFor parallel_for)
    : panels_(allocate_weights(bytes(weights))) {
  const int64_t depth = weights.depth();
  if (depth == 0) return;
  // Row-major weights are read in pieces of several cache lines; others one panel at a time, which keeps a
  // filter in the cache from one tap to the next.
  const int64_t width = weights.column_stride == 1 ? 4 * kPanel : kPanel;
  const int64_t tasks = ceil_div(weights.columns, width);
  const int64_t padded = round_up(weights.columns, kPanel);
  parallel_for(weights.groups * tasks, [&](int64_t task) {
    const int64_t group = task / tasks;
    const int64_t first = task % tasks * width;
    pack_block(weights, group, {0, depth}, {first, std::min(first + width, weights.columns)},
               reinterpret_cast<float*>(panels_.get()) + (group * padded + first) * depth, depth * kPanel);
  });
}

}  // namespace lamina::kernels
#endif
