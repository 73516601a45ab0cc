#include "kernels/quantized/integer_product.h"

#include <cstring>

#include "kernels/dense/scratch_arrays.h"
#include "kernels/dense/weight_memory.h"
#include "kernels/quantized/byte_rows.h"
#include "kernels/quantized/integer_strip.h"

namespace lamina::kernels {
namespace {

/// A block of rows of A is gathered at once, and stays in the L2 cache while the weights pass by.
constexpr int64_t kBlockBytes = int64_t{256} << 10;
constexpr int64_t kMaxBlockRows = 32 * kTileRows;

int64_t panel_bytes(int64_t depth) { return checked_mul(round_up(depth, 2), kPanel); }

/// Packs the panel that starts at `first`. Only `columns` are read; the others become zero.
void pack_panel(const Weights& weights, DType dtype, int64_t group, int64_t first, Interval columns,
                std::int8_t* panel) {
  const Interval wanted = intersect(columns, {first, first + kPanel});
  const int flip = dtype == DType::uint8 ? 0x80 : 0;
  const int64_t step = weights.column_stride;
  const auto* source = reinterpret_cast<const std::uint8_t*>(weights.data) + group * weights.group_stride +
                       wanted.begin * step;
  std::memset(panel, 0, static_cast<size_t>(panel_bytes(weights.depth())));
  size_t k = 0;
  for (int64_t tap = 0; tap < weights.taps(); ++tap) {
    int64_t offset = 0;
    int64_t rest = tap;
    for (size_t axis = weights.tap_axes.size(); axis-- > 0; rest /= weights.tap_axes[axis].count)
      offset += rest % weights.tap_axes[axis].count * weights.tap_axes[axis].stride;
    for (int64_t channel = 0; channel < weights.channels; ++channel, ++k) {
      const std::uint8_t* from = source + offset + channel * weights.channel_stride;
      std::int8_t* to = panel + k / 2 * 2 * kPanel + k % 2 + 2 * (wanted.begin - first);
      for (int64_t j = 0; j < wanted.size(); ++j) to[2 * j] = static_cast<std::int8_t>(from[j * step] ^ flip);
    }
  }
}

int64_t offset_at(const View& view, DimSpan index) {
  const size_t skipped = index.size() - view.shape.size();
  int64_t offset = 0;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.shape[axis] != 1) offset += index[skipped + axis] * view.strides[axis];
  }
  return offset;
}

/// How far a view moves along an axis of the tensor of rank `rank` that it broadcasts to.
int64_t step_along(const View& view, int axis, int rank) {
  const int own = axis - rank + view.rank();
  return own < 0 || view.shape[own] == 1 ? 0 : view.strides[own];
}

/// Where the arrays lie in scratch.
struct Room : ScratchArrays {
  Room(int64_t rows, int64_t columns, int64_t depth, bool packed)
      // Rows that are a multiple of the page size apart would share a set of the cache.
      : a_step(round_up(depth, 2 * kDepthGrain) + 2 * kDepthGrain),
        block_rows(std::min({rows, kMaxBlockRows, (kBlockBytes / (2 * a_step) / kTileRows + 1) * kTileRows})),
        column_step(round_up(columns, kPanel) + kPanel),
        a(add<std::int16_t>(checked_mul(block_rows, a_step))),
        by_column(add<std::int32_t>(checked_mul(4, column_step))),
        panels(add<std::int8_t>(packed ? 0 : checked_mul(panel_bytes(depth), kTileColumns / kPanel))) {}

  int64_t a_step;
  int64_t block_rows;
  int64_t column_step;
  int64_t a;
  int64_t by_column;
  int64_t panels;
};

/// Computes a box in which the operands that follow the product vary only by column.
class Multiplier {
 public:
  Multiplier(const IntegerProduct& product, const IntegerPart& part, BoxSpan box, std::byte* scratch)
      : product_(product),
        part_(part),
        box_(box),
        count_(box[part.column_axis].size()),
        depth_(part.weights.depth()),
        room_(volume(box) / count_, count_, depth_, product.packed != nullptr),
        a_(reinterpret_cast<std::int16_t*>(scratch + room_.a)),
        offset_(reinterpret_cast<std::int32_t*>(scratch + room_.by_column)),
        zero_(offset_ + room_.column_step),
        scale_(reinterpret_cast<float*>(zero_ + room_.column_step)),
        bias_(scale_ + room_.column_step),
        panels_(reinterpret_cast<std::int8_t*>(scratch + room_.panels)) {
    for (const Interval range : box) index_.push_back(range.begin);
    y_zero_ = static_cast<float>(zero_point_at(product.y_zero, index_));
    read_columns();
  }

  void run() {
    const int64_t begin = box_[part_.column_axis].begin - part_.group * part_.weights.columns;
    const Interval columns{begin, begin + count_};
    int64_t left = volume(box_) / count_;
    const int64_t even = round_up(ceil_div(left, ceil_div(left, room_.block_rows)), kTileRows);
    while (left > 0) {
      const int64_t rows = std::min({left, even, room_.block_rows});
      gather(rows);
      for (int64_t first = begin / kPanel * kPanel; first < columns.end; first += kTileColumns)
        multiply_block(rows, first, columns);
      left -= rows;
    }
  }

 private:
  template <class From, class To>
  void read_by_column(const View& view, To* to) const {
    if (!view) return;
    const From* from = view.data<From>() + offset_at(view, index_);
    const int64_t step = step_along(view, part_.column_axis, product_.y.rank());
    if (step == 1) {
      std::copy_n(from, count_, to);
    } else {
      for (int64_t j = 0; j < count_; ++j) to[j] = from[j * step];  // NOLINT(bugprone-signed-char-misuse)
    }
  }

  void read_columns() {
    std::memset(offset_, 0, static_cast<size_t>(4 * room_.column_step) * sizeof(float));
    read_by_column<std::int32_t>(product_.offset, offset_);
    read_by_column<float>(product_.scale, scale_);
    read_by_column<float>(product_.bias, bias_);
    if (product_.b.dtype == DType::int8) {
      read_by_column<std::int8_t>(product_.b_zero, zero_);
    } else {
      read_by_column<std::uint8_t>(product_.b_zero, zero_);
      for (int64_t j = 0; j < count_; ++j) zero_[j] -= 0x80;
    }
    has_zeros_ = std::any_of(zero_, zero_ + count_, [](std::int32_t zero) { return zero != 0; });
  }

  void gather(int64_t rows) {
    const int64_t padded = round_up(depth_, kDepthGrain);
    for (int64_t r = 0; r < rows; ++r) {
      std::int16_t* row = a_ + r * room_.a_step;
      std::fill_n(row + depth_, kDepthGrain, 0);
      part_.gather(index_, row);
      row_sums_[r] = has_zeros_ ? sum_of_row(row, padded) : 0;
      y_offsets_[r] = offset_at(product_.y, index_);
      residual_offsets_[r] = offset_at(product_.residual, index_);
      for (int axis = product_.y.rank() - 1; axis >= 0; --axis) {
        if (axis == part_.column_axis) continue;
        if (++index_[axis] < box_[axis].end) break;
        index_[axis] = box_[axis].begin;
      }
    }
  }

  /// The gathered rows times the panels from column `first` on. Columns count within the group.
  void multiply_block(int64_t rows, int64_t first, Interval columns) {
    const Interval wanted = intersect(columns, {first, first + kTileColumns});
    const int64_t panels = ceil_div(wanted.end - first, kPanel);
    const int64_t bytes = panel_bytes(depth_);
    const std::int8_t* b = panels_;
    if (product_.packed != nullptr) {
      b = product_.packed + (part_.group * ceil_div(part_.weights.columns, kPanel) + first / kPanel) * bytes;
    } else {
      for (int64_t p = 0; p < panels; ++p)
        pack_panel(part_.weights, product_.b.dtype, part_.group, first + p * kPanel, wanted,
                   panels_ + p * bytes);
    }
    for (int64_t row = 0; row < rows; row += kTileRows) {
      const auto count = static_cast<int>(std::min<int64_t>(kTileRows, rows - row));
      multiply_integer_strip(
          {count, a_ + row * room_.a_step, room_.a_step, ceil_div(depth_, 2), b, panels, sums_.data()});
      finish(row, count, sums_.data() + (wanted.begin - first), wanted.begin - columns.begin, wanted.size());
    }
  }

  /// `column` counts from the box's first.
  void finish(int64_t row, int rows, std::int32_t* sums, int64_t column, int64_t count) {
    const View& y = product_.y;
    std::array<float*, kTileRows> floats{};
    std::array<const float*, kTileRows> residuals{};
    for (int r = 0; r < rows; ++r) {
      floats[r] = y.dtype == DType::float32 ? y.data<float>() + y_offsets_[row + r] + column
                                            : &scaled_[r * kTileColumns];
      if (product_.residual)
        residuals[r] = product_.residual.data<float>() + residual_offsets_[row + r] + column;
    }
    finish_integer_strip({rows, count, sums, offset_ + column, zero_ + column, &row_sums_[row],
                          y.dtype == DType::int32 ? nullptr : floats.data(), scale_ + column,
                          product_.bias ? bias_ + column : nullptr,
                          product_.residual ? residuals.data() : nullptr});
    static constexpr float kOne = 1;
    for (int r = 0; r < rows; ++r) {
      const int64_t at = y_offsets_[row + r] + column;
      if (y.dtype == DType::float32) {
        activate(product_.activation, floats[r], count);
      } else if (y.dtype == DType::int32) {
        std::copy_n(sums + r * kTileColumns, count, y.data<std::int32_t>() + at);
      } else {
        quantize_bytes(floats[r], {&kOne, 0, &y_zero_, 0}, true, y.dtype == DType::int8,
                       y.data<std::uint8_t>() + at, count);
      }
    }
  }

  const IntegerProduct& product_;
  const IntegerPart& part_;
  BoxSpan box_;
  int64_t count_;  ///< Of columns.
  int64_t depth_;
  Room room_;
  std::int16_t* a_;
  std::int32_t* offset_;
  std::int32_t* zero_;  ///< Of the weights as they are packed.
  float* scale_;
  float* bias_;
  std::int8_t* panels_;
  bool has_zeros_ = false;
  float y_zero_ = 0;

  Dims index_;  ///< Of the first column of the next row to gather.
  std::array<std::int32_t, kMaxBlockRows> row_sums_;
  std::array<int64_t, kMaxBlockRows> y_offsets_;
  std::array<int64_t, kMaxBlockRows> residual_offsets_;
  alignas(kAlignment) std::array<std::int32_t, kTileRows * kTileColumns + kPanel> sums_{};
  alignas(kAlignment) std::array<float, kTileRows * kTileColumns> scaled_;
};

void multiply_from_axis(const IntegerProduct& product, const IntegerPart& part, Box& box, int axis,
                        std::byte* scratch) {
  const int rank = product.y.rank();
  if (axis == rank) return Multiplier(product, part, box, scratch).run();
  const auto varies = [&](const View& view) { return step_along(view, axis, rank) != 0; };
  const bool is_split = axis != part.column_axis && (varies(product.b_zero) || varies(product.offset) ||
                                                     varies(product.scale) || varies(product.bias));
  const Interval range = part.box[axis];
  const int64_t step = is_split ? 1 : range.size();
  for (int64_t at = range.begin; at < range.end; at += step) {
    box[axis] = {at, at + step};
    multiply_from_axis(product, part, box, axis + 1, scratch);
  }
}

}  // namespace

PackedBytes::PackedBytes(const Weights& weights, DType dtype, ParallelFor parallel_for)
    : panels_(allocate_weights(bytes(weights))) {
  const int64_t panels = ceil_div(weights.columns, kPanel);
  parallel_for(weights.groups * panels, [&](int64_t panel) {
    pack_panel(weights, dtype, panel / panels, panel % panels * kPanel, {0, weights.columns},
               reinterpret_cast<std::int8_t*>(panels_.get()) + panel * panel_bytes(weights.depth()));
  });
}

int64_t PackedBytes::bytes(const Weights& weights) {
  return checked_mul(weights.groups * ceil_div(weights.columns, kPanel), panel_bytes(weights.depth()));
}

int64_t integer_scratch_bytes(int64_t rows, int64_t columns, int64_t depth, bool packed) {
  return Room(rows, columns, depth, packed).bytes;
}

void multiply_integers(const IntegerProduct& product, const IntegerPart& part, std::byte* scratch) {
  Box box(part.box);
  multiply_from_axis(product, part, box, 0, scratch);
}

int zero_point_at(const View& zero, DimSpan index) {
  return zero ? byte_value(zero.data<std::uint8_t>()[offset_at(zero, index)], zero.dtype == DType::int8) : 0;
}

}  // namespace lamina::kernels
