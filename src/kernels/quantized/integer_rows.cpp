#include "kernels/quantized/integer_rows.h"

#include "kernels/dense/matmul.h"
#include "kernels/quantized/byte_rows.h"
#include "kernels/rows.h"

namespace lamina::kernels {
namespace {

/// Copies the window of one output pixel into a row.
class WindowReader {
 public:
  WindowReader(const IntegerProduct& product, const IntegerWindow& window)
      : x_(product.a),
        filter_(product.b.shape),
        window_(window),
        zero_(zero_point_at(product.a_zero, x_.shape)),
        spans_(x_.shape.size(), filter_[1]) {
    for (int axis = x_.rank() - 2; axis >= 2; --axis) spans_[axis] = spans_[axis + 1] * filter_[axis + 1];
  }

  void read(int64_t group, DimSpan index, std::int16_t* row) const {
    read_axis(2, index, x_.data<std::uint8_t>() + index[0] * x_.strides[0] + group * filter_[1], row);
  }

 private:
  void read_axis(int axis, DimSpan index, const std::uint8_t* from, std::int16_t* row) const {
    const int64_t dilation = window_.dilations[axis - 2];
    const int64_t start = index[axis] * window_.strides[axis - 2] - window_.pads[axis - 2];
    const int64_t span = spans_[axis];
    const int64_t taps = filter_[axis];
    Interval inside{0, taps};
    if (start < 0 || start + (taps - 1) * dilation >= x_.shape[axis]) {
      inside = intersect(inside, {ceil_div(-start, dilation), ceil_div(x_.shape[axis] - start, dilation)});
      std::fill_n(row, taps * span, 0);
    }
    const bool is_last = axis + 1 == x_.rank();
    // Neighbouring pixels often follow each other in memory, and are then read at once.
    const int64_t run = is_last && dilation * x_.strides[axis] == span ? inside.size() : 1;
    for (int64_t tap = inside.begin; tap < inside.end; tap += run) {
      const std::uint8_t* pixel = from + (start + tap * dilation) * x_.strides[axis];
      if (is_last) {
        center_bytes(pixel, x_.dtype == DType::int8, zero_, row + tap * span, run * span);
      } else {
        read_axis(axis + 1, index, pixel, row + tap * span);
      }
    }
  }

  const View& x_;
  DimSpan filter_;
  const IntegerWindow& window_;
  int zero_;
  Dims spans_;  ///< By axis: the elements of the row that one tap stands for.
};

}  // namespace

void integer_matmul(const IntegerProduct& product, BoxSpan box, std::byte* scratch) {
  const int rank = product.y.rank();
  const Dims a_steps = broadcast_strides(product.a, rank);
  const auto gather = [&](DimSpan index, std::int16_t* row) {
    const std::uint8_t* from = product.a.data<std::uint8_t>();
    for (int axis = 0; axis + 1 < rank; ++axis) from += index[axis] * a_steps[axis];
    center_bytes(from, product.a.dtype == DType::int8, zero_point_at(product.a_zero, index), row,
                 product.a.shape.back());
  };

  // All rows that share a matrix of B go into one part, whatever batch they are from.
  const Dims b_steps = product.packed != nullptr ? Dims(box.size(), 0) : broadcast_strides(product.b, rank);
  Box matrix(box);
  const auto select = [&](int axis, int64_t at) { matrix[axis] = {at, at + 1}; };
  for (int axis = 0; axis < rank - 2; ++axis) {
    if (b_steps[axis] != 0) select(axis, box[axis].begin);
  }
  for (bool has_more = true; has_more;) {
    Weights weights = matmul_weights(product.b);
    for (int axis = 0; axis < rank - 2; ++axis) weights.data += matrix[axis].begin * b_steps[axis];
    multiply_integers(product, {matrix, rank - 1, weights, 0, gather}, scratch);
    has_more = false;
    for (int axis = rank - 3; axis >= 0 && !has_more; --axis) {
      if (b_steps[axis] == 0) continue;
      has_more = matrix[axis].end < box[axis].end;
      select(axis, has_more ? matrix[axis].end : box[axis].begin);
    }
  }
}

Weights filter_weights(const View& filter, int64_t groups) {
  const auto stride = [&](int axis) { return filter.strides.empty() ? 0 : filter.strides[axis]; };
  const int64_t columns = filter.shape[0] / groups;
  Weights weights{filter.origin, groups, columns, filter.shape[1], columns * stride(0), stride(0), stride(1)};
  for (int axis = 2; axis < filter.rank(); ++axis)
    weights.tap_axes.push_back({filter.shape[axis], stride(axis)});
  return weights;
}

void integer_convolution(const IntegerProduct& product, const IntegerWindow& window, BoxSpan box,
                         std::byte* scratch) {
  const Weights weights = filter_weights(product.b, window.groups);
  const WindowReader reader(product, window);
  Box part(box);
  for (int64_t group = box[1].begin / weights.columns; group * weights.columns < box[1].end; ++group) {
    part[1] = intersect(box[1], {group * weights.columns, (group + 1) * weights.columns});
    const auto gather = [&](DimSpan index, std::int16_t* row) { reader.read(group, index, row); };
    multiply_integers(product, {part, 1, weights, group, gather}, scratch);
  }
}

}  // namespace lamina::kernels
