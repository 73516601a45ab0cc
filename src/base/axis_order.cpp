#include "base/axis_order.h"

#include <numeric>

namespace lamina {

AxisOrder row_major_order(int rank) {
  AxisOrder order(static_cast<size_t>(rank));
  std::iota(order.begin(), order.end(), std::int8_t{0});
  return order;
}

AxisOrder order_with_innermost(int rank, int axis) {
  AxisOrder order = row_major_order(rank);
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  return order;
}

AxisOrder order_of(DimSpan shape, DimSpan strides) {
  AxisOrder order = row_major_order(static_cast<int>(shape.size()));
  const auto tells = [&](size_t axis) { return shape[axis] > 1 && strides[axis] != 0; };
  for (size_t i = 0; i < order.size(); ++i) {
    if (!tells(i)) continue;
    for (size_t j = i + 1; j < order.size(); ++j) {
      if (tells(j) && std::abs(strides[order[j]]) > std::abs(strides[order[i]]))
        std::swap(order[i], order[j]);
    }
  }
  return order;
}

void dense_strides(DimSpan extents, const AxisOrder& order, std::span<int64_t> strides) {
  int64_t stride = 1;
  for (size_t place = order.size(); place-- > 0;) {
    strides[order[place]] = stride;
    stride = checked_mul(stride, std::max<int64_t>(extents[order[place]], 1));
  }
}

}  // namespace lamina
