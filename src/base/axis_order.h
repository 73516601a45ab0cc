#pragma once

#include "base/box.h"

namespace lamina {

/// The axes of a tensor in the order of its storage, outermost first.
using AxisOrder = SmallVector<std::int8_t, 8>;

AxisOrder row_major_order(int rank);
/// Row-major, but with `axis` innermost: channels-last, for axis 1.
AxisOrder order_with_innermost(int rank, int axis);
/// The order that strides imply. Axes whose stride says nothing (size 1, or broadcast) keep their place.
AxisOrder order_of(DimSpan shape, DimSpan strides);

/// Strides that pack `extents` without gaps.
void dense_strides(DimSpan extents, const AxisOrder& order, std::span<int64_t> strides);

inline bool has_unit_stride(DimSpan shape, DimSpan strides, int axis) {
  return shape[axis] <= 1 || strides[axis] == 1;
}

}  // namespace lamina
